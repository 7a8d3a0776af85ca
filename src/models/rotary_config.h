#pragma once

#include <vector>

#include "models/config.h"

namespace ommat {

// RoPE's frequency for each pair of a head's channels, in radians a position: plain, "linear", "llama3" or
// "proportional". `rope` has the settings, and `theta` is the default of its rope_theta.
std::vector<float> rotary_frequencies_in(const Config& rope, std::size_t head_size, double theta);

// The section of a model's config with those settings, which has had two names.
Config rotary_settings(const Config& config);
std::vector<float> rotary_frequencies(const Config& config, std::size_t head_size, double theta);

}  // namespace ommat
