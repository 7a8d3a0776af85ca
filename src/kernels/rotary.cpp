#include "kernels/rotary.h"

#include <cmath>

#include "kernels/assert_shape.h"

namespace ommat {
namespace {

void set_angle(std::span<float> angles, std::size_t pair, std::size_t position, float frequency) {
  // In float32 on purpose: the models were trained with this rounding.
  const float angle = static_cast<float>(position) * frequency;
  angles[pair] = std::cos(angle);
  angles[angles.size() / 2 + pair] = std::sin(angle);
}

}  // namespace

void rotary_angles(std::span<const float> frequencies, std::size_t position, std::span<float> angles) {
  assert_shape("the number of rotary angles", angles.size(), 2 * frequencies.size());
  for (std::size_t i = 0; i < frequencies.size(); ++i) set_angle(angles, i, position, frequencies[i]);
}

void rotary_angles(std::span<const float> frequencies, std::span<const std::size_t> positions,
                   std::span<float> angles) {
  assert_shape("the number of rotary angles", angles.size(), 2 * frequencies.size());
  assert_shape("the number of rotary positions", positions.size(), frequencies.size());
  for (std::size_t i = 0; i < frequencies.size(); ++i) set_angle(angles, i, positions[i], frequencies[i]);
}

void rotate_heads(std::span<float> heads, std::span<const float> angles) {
  assert_shape("a row's width modulo its rotary angles", heads.size() % angles.size(), 0);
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
