#pragma once

#include <cstddef>
#include <type_traits>

namespace ommat {

// Rows of values that somebody else owns.
template <typename T>
struct MatrixView {
  T* data = nullptr;
  std::size_t rows = 0;
  std::size_t cols = 0;
  std::size_t stride = cols;

  [[nodiscard]] T* row(std::size_t index) const { return data + index * stride; }
  [[nodiscard]] MatrixView row_range(std::size_t first, std::size_t count) const {
    return {row(first), count, cols, stride};
  }
  [[nodiscard]] MatrixView col_range(std::size_t first, std::size_t count) const {
    return {data + first, rows, count, stride};
  }

  operator MatrixView<const T>() const
    requires(!std::is_const_v<T>)
  {
    return {data, rows, cols, stride};
  }
};

using Matrix = MatrixView<float>;
using ConstMatrix = MatrixView<const float>;

}  // namespace ommat
