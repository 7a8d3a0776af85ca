#pragma once

#include <array>
#include <cstdint>

#include "base/image.h"
#include "media/colour/transform.h"
#include "media/orientation.h"

namespace ommat {

using Colour = std::array<std::uint8_t, 3>;
using Palette = std::array<Colour, 256>;

inline constexpr Colour kBlack{0, 0, 0};
inline constexpr Colour kWhite{255, 255, 255};

// Eight bits a channel, interleaved.
enum class Layout { indexed, rgb, rgba, premultiplied_rgba, cmyk, inverted_cmyk };

constexpr std::size_t bytes_per_pixel(Layout layout) {
  if (layout == Layout::indexed) return 1;
  return layout == Layout::rgb ? 3 : 4;
}

// A rectangle of decoded pixels.
struct Patch {
  const std::uint8_t* pixels;
  Size size;
  std::size_t stride;
  Layout layout;
  const Palette* palette = nullptr;  // for Layout::indexed
};

// Gathers patches into an upright RGB image on white, with Pillow's arithmetic, so that no codec needs a second
// image to turn or flatten.
class Canvas {
 public:
  // `to_srgb`, if there is one, converts each patch before it is laid on white, and must outlive the canvas.
  Canvas(Size stored, Orientation orientation, const ColourTransform* to_srgb = nullptr);

  void fill(Colour colour);
  // The position is in the picture as stored, and the patch must lie within it.
  void draw(int x, int y, const Patch& patch);
  Image finish();

 private:
  void grow(int rows);
  void write_row(const Patch& patch, int y, std::uint8_t* out);
  void place_band(int x, int y, Size size);

  Orientation orientation_;
  const ColourTransform* to_srgb_;
  Image image_;
  Bytes band_;
  Bytes inks_;
};

}  // namespace ommat
