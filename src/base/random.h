#pragma once

#include <cstdint>

namespace ommat {

// SplitMix64. Unlike the standard library's distributions, it gives the same values on every platform.
class Random {
 public:
  explicit Random(std::uint64_t seed) : state_(seed) {}

  std::uint64_t next() {
    std::uint64_t z = state_ += 0x9E3779B97F4A7C15;
    z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9;
    z = (z ^ (z >> 27)) * 0x94D049BB133111EB;
    return z ^ (z >> 31);
  }

  // Uniform in [0, 1).
  double unit() { return static_cast<double>(next() >> 11) * 0x1p-53; }

  // Uniform in [0, bound), for a bound of at least 1.
  std::uint64_t below(std::uint64_t bound) {
    const std::uint64_t biased = -bound % bound;
    std::uint64_t value = next();
    while (value < biased) value = next();
    return value % bound;
  }

 private:
  std::uint64_t state_;
};

}  // namespace ommat
