#include "media/canvas.h"

#include <algorithm>
#include <cstring>
#include <utility>

namespace ommat {
namespace {

// Turning several rows together writes whole cache lines of the upright image.
constexpr int kBandRows = 32;
constexpr std::ptrdiff_t kRgb = 3;

// The fixed-point form of Pillow's alpha_composite, for an opaque white background.
std::uint8_t on_white(unsigned colour, unsigned alpha) {
  const unsigned sum = (colour * alpha + 255 * (255 - alpha) + 128) << 7;
  return static_cast<std::uint8_t>(((sum >> 8) + sum) >> 15);
}

unsigned unpremultiplied(unsigned colour, unsigned alpha) {
  return alpha == 0 ? 0 : std::min(colour * 255 / alpha, 255U);
}

std::uint8_t without_ink(unsigned ink, unsigned black) {
  const unsigned product = ink * (255 - black) + 128;
  return static_cast<std::uint8_t>(255 - black - (((product >> 8) + product) >> 8));
}

// Mixes each of a pixel's first three channels with its fourth.
void mix_row(const std::uint8_t* in, int width, std::uint8_t* out, auto mix) {
  for (int x = 0; x < width; ++x, in += 4, out += kRgb) {
    for (int channel = 0; channel < kRgb; ++channel) out[channel] = mix(in[channel], in[3]);
  }
}

void row_to_rgb(const Patch& patch, int y, std::uint8_t* out) {
  const std::uint8_t* in = patch.row(y).data();
  const int width = patch.size.width;
  switch (patch.layout) {
    case Layout::indexed:
      for (int x = 0; x < width; ++x) std::memcpy(out + x * kRgb, (*patch.palette)[in[x]].data(), kRgb);
      break;
    case Layout::rgb:
      std::memcpy(out, in, width * kRgb);
      break;
    case Layout::rgba:
      mix_row(in, width, out, [](unsigned colour, unsigned alpha) { return on_white(colour, alpha); });
      break;
    case Layout::premultiplied_rgba:
      mix_row(in, width, out,
              [](unsigned colour, unsigned alpha) { return on_white(unpremultiplied(colour, alpha), alpha); });
      break;
    case Layout::cmyk:
      mix_row(in, width, out, [](unsigned ink, unsigned black) { return without_ink(ink, black); });
      break;
    case Layout::inverted_cmyk:
      mix_row(in, width, out, [](unsigned ink, unsigned black) { return without_ink(255 - ink, 255 - black); });
      break;
  }
}

}  // namespace

Canvas::Canvas(Size stored, Orientation orientation, const ColourTransform* to_srgb)
    : orientation_(orientation), to_srgb_(to_srgb) {
  image_.size = upright_size(stored, orientation);
  image_.pixels = reserve_pixels(image_.row_bytes() * image_.size.height);
}

// Memory is touched only as rows arrive, so a file that ends early is cheap to refuse.
void Canvas::grow(int rows) { image_.pixels.resize(std::max(image_.pixels.size(), image_.row_bytes() * rows)); }

std::uint8_t* Canvas::buffer_for(Size size, Layout layout) {
  const bool needs_conversion = layout != Layout::rgb || orientation_ != Orientation::upright || to_srgb_ != nullptr;
  if (needs_conversion || size != image_.size) return nullptr;
  grow(size.height);
  return image_.pixels.data();
}

void Canvas::draw(int x, int y, const Patch& patch) {
  if (orientation_ == Orientation::upright) {
    for (int row = 0; row < patch.size.height; ++row) {
      grow(y + row + 1);
      write_row(patch, row, image_.row(y + row) + x * kRgb);
    }
    return;
  }
  grow(image_.size.height);
  for (int top = 0; top < patch.size.height; top += kBandRows) {
    const Size band{patch.size.width, std::min(kBandRows, patch.size.height - top)};
    band_.resize(kRgb * band.width * band.height);
    for (int row = 0; row < band.height; ++row) write_row(patch, top + row, &band_[kRgb * band.width * row]);
    place_band(x, y + top, band);
  }
}

void Canvas::write_row(const Patch& patch, int y, std::uint8_t* out) {
  if (to_srgb_ == nullptr) return row_to_rgb(patch, y, out);
  const int width = patch.size.width;
  const ByteView in = patch.row(y);
  const ByteView colours(out, width * kRgb);
  switch (patch.layout) {
    case Layout::indexed:
      row_to_rgb(patch, y, out);
      return to_srgb_->apply(colours, out);
    case Layout::rgb:
    case Layout::cmyk:
      return to_srgb_->apply(in, out);
    case Layout::inverted_cmyk:
      inks_.resize(in.size());
      std::ranges::transform(in, inks_.begin(), [](std::uint8_t ink) { return 255 - ink; });
      return to_srgb_->apply(inks_, out);
    case Layout::rgba:
    case Layout::premultiplied_rgba:
      mix_row(in.data(), width, out, [&](unsigned colour, unsigned alpha) {
        return static_cast<std::uint8_t>(patch.layout == Layout::rgba ? colour : unpremultiplied(colour, alpha));
      });
      to_srgb_->apply(colours, out);
      for (std::size_t i = 0; i < colours.size(); ++i) out[i] = on_white(out[i], in[i / kRgb * 4 + 3]);
  }
}

void Canvas::place_band(int x, int y, Size size) {
  const bool from_right = starts_at_right(orientation_);
  const bool from_bottom = starts_at_bottom(orientation_);

  // How far a step along each stored axis moves in the upright image.
  const auto row_bytes = static_cast<std::ptrdiff_t>(image_.row_bytes());
  std::ptrdiff_t x_step = from_right ? -kRgb : kRgb;
  std::ptrdiff_t y_step = from_bottom ? -row_bytes : row_bytes;
  if (swaps_axes(orientation_)) std::swap(x_step, y_step);

  std::uint8_t* origin =
      image_.row(from_bottom ? image_.size.height - 1 : 0) + (from_right ? row_bytes - kRgb : std::ptrdiff_t{0});
  const std::uint8_t* band = band_.data();
  for (std::ptrdiff_t column = 0; column < size.width; ++column) {
    for (std::ptrdiff_t row = 0; row < size.height; ++row) {
      std::memcpy(origin + ((x + column) * x_step + (y + row) * y_step), band + (row * size.width + column) * kRgb,
                  kRgb);
    }
  }
}

Image Canvas::finish() {
  grow(image_.size.height);
  return std::move(image_);
}

}  // namespace ommat
