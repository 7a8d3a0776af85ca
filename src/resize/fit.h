#pragma once

#include <algorithm>
#include <cstdint>

#include "base/image.h"

namespace ommat {

// The same shape, with no side over `max_side`. It never enlarges.
inline Size fit_within(Size size, int max_side) {
  const std::int64_t side = std::max(size.width, size.height);
  if (side <= max_side) return size;
  const auto scaled = [&](std::int64_t length) {
    return std::max(1, static_cast<int>((length * max_side + side / 2) / side));
  };
  return {scaled(size.width), scaled(size.height)};
}

}  // namespace ommat
