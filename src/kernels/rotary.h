#pragma once

#include <cstddef>
#include <span>

namespace ommat {

// Writes the cosine of position x frequency for each frequency, then the sines.
void rotary_angles(std::span<const float> frequencies, std::size_t position, std::span<float> angles);

// The same with a position for each frequency.
void rotary_angles(std::span<const float> frequencies, std::span<const std::size_t> positions, std::span<float> angles);

// RoPE: rotates each head in `heads` by those angles, pairing its first half with its second.
void rotate_heads(std::span<float> heads, std::span<const float> angles);

}  // namespace ommat
