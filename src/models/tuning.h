#pragma once

#include <cstddef>
#include <optional>

#include "kernels/precision.h"

namespace ommat {

inline constexpr std::size_t kLeastMaxPixels = 1 << 10;
inline constexpr std::size_t kMostMaxPixels = 1 << 24;

// What a user may change about how a checkpoint runs, beside its precision.
struct ModelTuning {
  WeightBits weights = WeightBits::eight;
  std::optional<std::size_t> max_pixels;  // of a tile, in families whose tiles have no fixed size
};

}  // namespace ommat
