#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "base/bytes.h"

namespace ommat {

// As LeRobot gives them: every integer is an int64, every float a float32. Only cameras are uint8.
// The last three are strings: UTF-8, opaque bytes, and JSON text for whatever is no array (language columns, nulls).
enum class Dtype { boolean, uint8, int64, float32, text, binary, json };

constexpr bool is_string(Dtype dtype) { return dtype >= Dtype::text; }

// Of one number.
constexpr std::size_t bytes_of(Dtype dtype) { return dtype == Dtype::int64 ? 8 : dtype == Dtype::float32 ? 4 : 1; }

using RowShape = std::vector<std::int64_t>;  // empty for a scalar

// One column of one episode.
struct Column {
  std::string name;
  Dtype dtype = Dtype::float32;
  RowShape shape;                    // of one row
  Bytes numbers;                     // row after row
  std::vector<std::string> strings;  // one a row

  [[nodiscard]] std::size_t row_bytes() const {
    std::size_t bytes = bytes_of(dtype);
    for (const std::int64_t extent : shape) bytes *= static_cast<std::size_t>(extent);
    return bytes;
  }
};

}  // namespace ommat
