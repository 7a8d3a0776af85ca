#pragma once

#include <cstdint>
#include <vector>

namespace ommat {

// A model must see the frames that its processor in transformers would take, and those differ in how they round.
enum class Spacing {
  exact,       // the first and the last, and the others rounded down; a single one is the middle one
  truncated,   // numpy.linspace, rounded down in floating point; a single one is the first
  nearest,     // the same, rounded to the nearest
  open_ended,  // the first of each of `count` equal parts
};

// `count` evenly spaced frames of those from 0 to `total` - 1, moved on by `first`. They repeat if there are too few.
std::vector<std::int64_t> spread_frames(std::int64_t total, std::int64_t count, Spacing spacing = Spacing::exact,
                                        std::int64_t first = 0);

}  // namespace ommat
