#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "resize/resize.h"

namespace ommat {

// For each output position along one axis: the run of input positions that it blends, with fixed-point weights.
class ResizeTaps {
 public:
  static constexpr int kFractionBits = 22;
  static constexpr int kLowBits = 11;

  // The weights of two neighbours. Each is cut into two 16-bit parts: (high << kLowBits) + low.
  struct Pair {
    std::array<std::int16_t, 2> high{};
    std::array<std::int16_t, 2> low{};
  };

  struct Run {
    std::size_t first;
    std::size_t last;
    std::span<const Pair> pairs;  // a run of odd length ends with a weight of 0
  };

  ResizeTaps(int from, int to, Filter filter, Rounding rounding);
  ResizeTaps(const ResizeTaps&) = delete;
  ResizeTaps& operator=(const ResizeTaps&) = delete;

  [[nodiscard]] Run operator[](std::size_t output) const { return runs_[output]; }

 private:
  std::vector<Pair> pairs_;
  std::vector<Run> runs_;  // they point into `pairs_`
};

}  // namespace ommat
