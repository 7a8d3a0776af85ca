#pragma once

#include <vector>

#include "models/config.h"

namespace ommat {

// The radians a position by which each pair of a head turns: plain, "linear" or "llama3", in either way of writing it.
std::vector<float> rotary_frequencies(const Config& config, std::size_t head_size);

}  // namespace ommat
