#include "models/rotary_config.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace ommat {
namespace {

// Llama 3 slows the pairs that rotate few times over the original context, keeps the quick ones, and blends between.
float stretch_slow_pair(float frequency, const Config& rope) {
  const double low = rope.positive("low_freq_factor");
  const double high = rope.positive("high_freq_factor");
  if (high <= low) throw rope.wrong("high_freq_factor", "must be larger than low_freq_factor");
  const double turns = rope.positive("original_max_position_embeddings") * frequency / (2 * std::numbers::pi);
  const double kept = std::clamp((turns - low) / (high - low), 0.0, 1.0);
  return static_cast<float>(frequency * (kept + (1 - kept) / rope.positive("factor")));
}

}  // namespace

std::vector<float> rotary_frequencies_in(const Config& rope, std::size_t head_size, double theta) {
  const auto base = static_cast<float>(rope.positive("rope_theta", theta));
  const char* type_key = rope.has("rope_type") ? "rope_type" : "type";
  const std::string type = rope.text(type_key, "default");
  // An "axial" one is plain along each axis.
  if (type != "default" && type != "axial" && type != "linear" && type != "llama3" && type != "proportional") {
    throw rope.wrong(type_key,
                     R"(ommat runs only "default", "linear", "llama3" and "proportional"; choose another model)");
  }

  std::vector<float> frequencies;
  for (std::size_t pair = 0; pair < head_size; pair += 2) {
    float frequency = 1 / std::pow(base, static_cast<float>(pair) / static_cast<float>(head_size));
    if (type == "linear") frequency /= static_cast<float>(rope.positive("factor"));
    if (type == "proportional") {
      const bool rotates =
          static_cast<double>(pair + 2) <= rope.positive("partial_rotary_factor", 1) * static_cast<double>(head_size);
      frequency = rotates ? frequency / static_cast<float>(rope.positive("factor", 1)) : 0;
    }
    frequencies.push_back(type == "llama3" ? stretch_slow_pair(frequency, rope) : frequency);
  }
  return frequencies;
}

Config rotary_settings(const Config& config) {
  return config.section(config.has("rope_scaling") ? "rope_scaling" : "rope_parameters");
}

std::vector<float> rotary_frequencies(const Config& config, std::size_t head_size, double theta) {
  return rotary_frequencies_in(rotary_settings(config), head_size, config.positive("rope_theta", theta));
}

}  // namespace ommat
