#pragma once

#include <vector>

#include "models/config.h"

namespace ommat {

// The radians a position by which each pair of a head turns: plain, "linear", "llama3" or "proportional". `rope` has
// the settings, and `theta` stands in where it has no rope_theta.
std::vector<float> rotary_frequencies_in(const Config& rope, std::size_t head_size, double theta);

// The section of a model's config with those settings, which has had two names.
Config rotary_settings(const Config& config);
std::vector<float> rotary_frequencies(const Config& config, std::size_t head_size, double theta);

}  // namespace ommat
