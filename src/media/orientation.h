#pragma once

#include <cstdint>

#include "base/bytes.h"
#include "base/image.h"

namespace ommat {

// What makes the stored pixels upright. The values are those of the EXIF tag.
enum class Orientation {
  upright = 1,
  flip_left_right,
  turn_half,
  flip_top_bottom,
  transpose,
  turn_clockwise,
  transverse,
  turn_anticlockwise,
};

inline bool swaps_axes(Orientation orientation) { return orientation >= Orientation::transpose; }

// Whether the first stored pixel lies on the upright picture's right, and at its bottom.
inline bool starts_at_right(Orientation orientation) {
  using enum Orientation;
  return orientation == flip_left_right || orientation == turn_half || orientation == turn_clockwise ||
         orientation == transverse;
}

inline bool starts_at_bottom(Orientation orientation) {
  using enum Orientation;
  return orientation == turn_half || orientation == flip_top_bottom || orientation == transverse ||
         orientation == turn_anticlockwise;
}

inline Size upright_size(Size stored, Orientation orientation) {
  return swaps_axes(orientation) ? Size{stored.height, stored.width} : stored;
}

inline Orientation orientation_from_tag(std::uint32_t value) {
  return value >= 1 && value <= 8 ? static_cast<Orientation>(value) : Orientation::upright;
}

// Takes the block with or without its "Exif" prefix. A broken one means upright.
Orientation exif_orientation(ByteView exif);

}  // namespace ommat
