#include "kernels/resize.h"

#include <cstring>
#include <utility>

#include "kernels/resize_taps.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/resize.cpp"
#include <hwy/foreach_target.h>

#include "kernels/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ommat::HWY_NAMESPACE {

// Blends a run of vectors of bytes, of which `read(position)` gives each.
template <typename Tag, typename Read>
HWY_INLINE auto blend(Tag ints, ResizeTaps::Run run, const Read& read) {
  auto sum = hn::Set(ints, 1 << (ResizeTaps::kFractionBits - 1));
  for (std::size_t tap = 0; tap < run.weights.size(); ++tap) {
    sum = hn::Add(sum, hn::Mul(read(run.first + tap), hn::Set(ints, run.weights[tap])));
  }
  return hn::DemoteTo(hn::Rebind<std::uint8_t, Tag>(), hn::ShiftRight<ResizeTaps::kFractionBits>(sum));
}

// Several rows at once, a pixel of each in four lanes.
void resize_width(const Image& from, const ResizeTaps& taps, Image& to) {
  constexpr std::size_t kRows = kLanes / 4;
  const auto height = static_cast<std::size_t>(from.size.height);
  const hn::Rebind<std::uint8_t, Ints> bytes;
  Bytes woven(static_cast<std::size_t>(from.size.width) * kLanes);
  for (std::size_t y = 0; y < height; y += kRows) {
    const std::size_t rows = std::min(kRows, height - y);
    for (std::size_t r = 0; r < rows; ++r) {
      const std::uint8_t* pixel = from.row(y + r);
      for (std::size_t at = r * 4; at < woven.size(); at += kLanes, pixel += 3) std::memcpy(&woven[at], pixel, 3);
    }
    const auto read = [&](std::size_t x) HWY_ATTR { return hn::PromoteTo(di, hn::LoadU(bytes, &woven[x * kLanes])); };
    for (std::size_t x = 0; x < static_cast<std::size_t>(to.size.width); ++x) {
      std::uint8_t pixels[kLanes];
      hn::StoreU(blend(di, taps[x], read), bytes, pixels);
      for (std::size_t r = 0; r < rows; ++r) std::memcpy(to.row(y + r) + 3 * x, pixels + 4 * r, 3);
    }
  }
}

void resize_height(const Image& from, const ResizeTaps& taps, Image& to) {
  const std::size_t row_bytes = from.row_bytes();
  const std::uint8_t* source = from.pixels.data();
  for (std::size_t y = 0; y < static_cast<std::size_t>(to.size.height); ++y) {
    const ResizeTaps::Run run = taps[y];
    std::uint8_t* out = to.row(y);
    const auto blend_at = [&]<typename Tag>(Tag ints, std::size_t x) HWY_ATTR {
      const hn::Rebind<std::uint8_t, Tag> bytes;
      const auto read = [&](std::size_t row)
                            HWY_ATTR { return hn::PromoteTo(ints, hn::LoadU(bytes, source + row * row_bytes + x)); };
      hn::StoreU(blend(ints, run, read), bytes, out + x);
    };
    std::size_t x = 0;
    for (; x + kLanes <= row_bytes; x += kLanes) blend_at(di, x);
    for (; x < row_bytes; ++x) blend_at(hn::CappedTag<std::int32_t, 1>(), x);
  }
}

}  // namespace ommat::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ommat {

HWY_EXPORT(resize_width);
HWY_EXPORT(resize_height);

namespace {

Image with_width(Image image, int width, Filter filter, Rounding rounding) {
  if (image.size.width == width) return image;
  Image out({width, image.size.height});
  HWY_DYNAMIC_DISPATCH(resize_width)(image, ResizeTaps(image.size.width, width, filter, rounding), out);
  return out;
}

Image with_height(Image image, int height, Filter filter, Rounding rounding) {
  if (image.size.height == height) return image;
  Image out({image.size.width, height});
  HWY_DYNAMIC_DISPATCH(resize_height)(image, ResizeTaps(image.size.height, height, filter, rounding), out);
  return out;
}

}  // namespace

Image resize(Image image, Size size, Filter filter, Rounding rounding) {
  // Each pass rounds to bytes, so their order shows. Pillow goes across first, unless it shrinks a very tall picture.
  if (rounding == Rounding::pillow && image.size.height > 100 * image.size.width && size.height < image.size.height) {
    image = with_height(std::move(image), size.height, filter, rounding);
  }
  return with_height(with_width(std::move(image), size.width, filter, rounding), size.height, filter, rounding);
}

}  // namespace ommat
#endif
