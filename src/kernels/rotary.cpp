#include "kernels/rotary.h"

#include <cmath>

namespace ommat {

void rotary_angles(std::span<const float> frequencies, std::size_t position, std::span<float> angles) {
  for (std::size_t i = 0; i < frequencies.size(); ++i) {
    // In float32 on purpose: the models were trained with this rounding.
    const float angle = static_cast<float>(position) * frequencies[i];
    angles[i] = std::cos(angle);
    angles[frequencies.size() + i] = std::sin(angle);
  }
}

void rotate_heads(std::span<float> heads, std::span<const float> angles) {
  const std::size_t half = angles.size() / 2;
  for (float* head = heads.data(); head < heads.data() + heads.size(); head += angles.size()) {
    for (std::size_t i = 0; i < half; ++i) {
      const float first = head[i];
      const float second = head[half + i];
      head[i] = first * angles[i] - second * angles[half + i];
      head[half + i] = second * angles[i] + first * angles[half + i];
    }
  }
}

}  // namespace ommat
