#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "kernels/resize.h"

namespace ommat {

// For each output position along one axis: the run of input positions that it blends, with fixed-point weights.
class ResizeTaps {
 public:
  static constexpr int kFractionBits = 22;

  struct Run {
    std::size_t first;
    std::span<const std::int32_t> weights;
  };

  ResizeTaps(int from, int to, Filter filter, Rounding rounding);

  [[nodiscard]] Run operator[](std::size_t output) const {
    return {firsts_[output], {weights_.data() + starts_[output], weights_.data() + starts_[output + 1]}};
  }

 private:
  std::vector<std::size_t> firsts_;
  std::vector<std::size_t> starts_ = {0};
  std::vector<std::int32_t> weights_;
};

}  // namespace ommat
