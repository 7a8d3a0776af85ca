#pragma once

#include <cstddef>

#include "base/bytes.h"

namespace ommat {

struct Size {
  int width = 0;
  int height = 0;

  bool operator==(const Size&) const = default;
};

// 8-bit RGB, row after row, without padding.
struct Image {
  static constexpr std::size_t kChannels = 3;

  Image() = default;
  explicit Image(Size extent);

  [[nodiscard]] std::size_t row_bytes() const { return static_cast<std::size_t>(size.width) * kChannels; }
  [[nodiscard]] std::uint8_t* row(std::size_t y) { return pixels.data() + y * row_bytes(); }
  [[nodiscard]] const std::uint8_t* row(std::size_t y) const { return pixels.data() + y * row_bytes(); }

  Size size;
  Bytes pixels;
};

// An empty buffer with room for so many bytes, none of which is touched yet.
Bytes reserve_pixels(std::size_t bytes);

// The pixels of one tile: a single picture, or the frames that a model's encoder takes together.
using Frames = std::vector<Image>;

}  // namespace ommat
