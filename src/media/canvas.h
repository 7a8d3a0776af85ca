#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "base/image.h"
#include "media/colour/transform.h"
#include "media/orientation.h"

namespace ommat {

using Colour = std::array<std::uint8_t, 3>;
using Palette = std::array<Colour, 256>;

// A pixel's samples are interleaved.
enum class Layout { indexed, rgb, rgba, premultiplied_rgba, cmyk, inverted_cmyk };

constexpr std::size_t samples_per_pixel(Layout layout) {
  if (layout == Layout::indexed) return 1;
  return layout == Layout::rgb ? 3 : 4;
}

// In this machine's byte order.
enum class SampleType { u8, u16, f32, f64 };

// A rectangle of decoded pixels.
struct Patch {
  const void* pixels;
  Size size;
  std::size_t stride;  // in bytes; 0 repeats the first row
  Layout layout;
  SampleType type = SampleType::u8;
  const Palette* palette = nullptr;  // for Layout::indexed

  template <typename Sample = std::uint8_t>
  [[nodiscard]] std::span<const Sample> row(int y) const {
    const void* start = static_cast<const std::uint8_t*>(pixels) + y * stride;
    return {static_cast<const Sample*>(start), size.width * samples_per_pixel(layout)};
  }
};

inline Patch row_patch(ByteView row, Layout layout, const Palette* palette = nullptr) {
  return {row.data(), {static_cast<int>(row.size() / samples_per_pixel(layout)), 1}, 0, layout, SampleType::u8,
          palette};
}

inline Patch row_patch(std::span<const double> row, Layout layout) {
  return {row.data(), {static_cast<int>(row.size() / samples_per_pixel(layout)), 1}, 0, layout, SampleType::f64};
}

// Where a codec puts its pixels.
class PatchSink {
 public:
  virtual ~PatchSink() = default;

  // The position is in the picture as stored, and the patch must lie within it.
  virtual void draw(int x, int y, const Patch& patch) = 0;
  // Memory to decode such a patch into, in place of drawing it. Null unless it would be the result as it stands.
  [[nodiscard]] virtual std::uint8_t* buffer_for(Size /*size*/, Layout /*layout*/) { return nullptr; }
};

// Gathers 8-bit patches into an upright RGB image on white, with Pillow's arithmetic, so that no codec needs a second
// image to turn or flatten. What no patch covers is black.
class Canvas final : public PatchSink {
 public:
  // `to_srgb`, if there is one, converts each patch before it is laid on white, and must outlive the canvas.
  Canvas(Size stored, Orientation orientation, const ColourTransform* to_srgb = nullptr);

  void draw(int x, int y, const Patch& patch) override;
  [[nodiscard]] std::uint8_t* buffer_for(Size size, Layout layout) override;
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
