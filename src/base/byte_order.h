#pragma once

#include <cstdint>

#include "base/bytes.h"

namespace ommat {

// Each reads an unsigned number from all of `bytes`, which are no more than a Number has.

template <typename Number = std::uint32_t>
Number big_endian(ByteView bytes) {
  Number value = 0;
  for (const std::uint8_t byte : bytes) value = value << 8 | byte;
  return value;
}

template <typename Number = std::uint32_t>
Number little_endian(ByteView bytes) {
  Number value = 0;
  for (std::size_t i = bytes.size(); i > 0; --i) value = value << 8 | bytes[i - 1];
  return value;
}

}  // namespace ommat
