#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace ommat {

enum class NumberType { f32, f16, bf16 };

constexpr std::size_t size_of(NumberType type) { return type == NumberType::f32 ? 4 : 2; }

// A matrix as a checkpoint stores it, at any alignment. A vector is one row.
struct Tensor {
  NumberType type = NumberType::f32;
  const std::uint8_t* data = nullptr;
  std::size_t rows = 0;
  std::size_t cols = 0;

  [[nodiscard]] std::size_t size_in_bytes() const { return rows * cols * size_of(type); }
  void read_row(std::size_t row, float* out) const;
  [[nodiscard]] std::vector<float> to_floats() const;
};

}  // namespace ommat
