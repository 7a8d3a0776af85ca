#pragma once

#include <array>
#include <cstdint>

#include "base/image.h"

// Whether two pictures are one, but for resizing, recompression and a slight crop. Embeddings cannot tell that from two
// things that look alike, so the pictures are aligned and compared pixel by pixel.
namespace ommat {

// Small enough to keep for a million pictures.
struct Sketch {
  static constexpr int kSide = 16;

  Sketch() = default;
  explicit Sketch(Image picture);

  Size original;
  std::array<std::uint8_t, std::size_t{kSide} * kSide> grey{};
};

// A quick test that copies pass, and most other pairs fail.
bool may_be_same_picture(const Sketch& a, const Sketch& b);

struct Thumbnail {
  static constexpr int kMaxSide = 1024;  // fine enough for one figure on a page

  explicit Thumbnail(Image picture);

  Size original;
  Image square;
};

bool is_same_picture(const Thumbnail& a, const Thumbnail& b);

}  // namespace ommat
