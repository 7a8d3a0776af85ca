#include "resize/resize.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <type_traits>
#include <utility>
#include <vector>

#include "resize/taps.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "resize/resize.cpp"
#include <hwy/foreach_target.h>

#include "simd/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ommat::HWY_NAMESPACE {

// Blends a run of input positions, of which `read(position)` gives a vector each. The first `kBytes` bytes of every
// 32-bit lane are blended, each by itself. Two positions go into one 16-bit multiplication.
template <std::size_t kBytes, typename Read>
HWY_INLINE IntVector blend(ResizeTaps::Run run, const Read& read) {
  const hn::RebindToUnsigned<Shorts> du;
  IntVector high[kBytes];
  IntVector low[kBytes];
  OMMAT_UNROLL
  for (std::size_t byte = 0; byte < kBytes; ++byte) {
    high[byte] = hn::Zero(di);
    low[byte] = hn::Set(di, 1 << (ResizeTaps::kFractionBits - 1));
  }

  std::size_t position = run.first;
  for (const ResizeTaps::Pair& pair : run.pairs) {
    const IntVector first = read(position);
    const IntVector second = read(std::min(position + 1, run.last));
    position += 2;
    const auto front = hn::OddEven(hn::BitCast(du, hn::ShiftLeft<16>(second)), hn::BitCast(du, first));
    const auto back = hn::OddEven(hn::BitCast(du, second), hn::BitCast(du, hn::ShiftRight<16>(first)));
    const ShortVector high_weights = hn::BitCast(ds, hn::Set(di, std::bit_cast<std::int32_t>(pair.high)));
    const ShortVector low_weights = hn::BitCast(ds, hn::Set(di, std::bit_cast<std::int32_t>(pair.low)));
    OMMAT_UNROLL
    for (std::size_t byte = 0; byte < kBytes; ++byte) {
      const auto half = byte < 2 ? front : back;
      const auto values = hn::BitCast(ds, byte % 2 == 0 ? hn::And(half, hn::Set(du, 255)) : hn::ShiftRight<8>(half));
      high[byte] = hn::Add(high[byte], hn::WidenMulPairwiseAdd(di, values, high_weights));
      low[byte] = hn::Add(low[byte], hn::WidenMulPairwiseAdd(di, values, low_weights));
    }
  }

  IntVector blended = hn::Zero(di);
  OMMAT_UNROLL
  for (std::size_t byte = 0; byte < kBytes; ++byte) {
    const IntVector sum = hn::Add(hn::ShiftLeft<ResizeTaps::kLowBits>(high[byte]), low[byte]);
    const IntVector value = hn::Clamp(hn::ShiftRight<ResizeTaps::kFractionBits>(sum), hn::Zero(di), hn::Set(di, 255));
    blended = hn::Or(blended, hn::ShiftLeftSame(value, static_cast<int>(8 * byte)));
  }
  return blended;
}

// Calls `body(x, bytes)` for each pixel of a row. One copy of four bytes is quicker than one of three, and only the
// last pixel has no room for it.
template <typename Body>
HWY_INLINE void for_each_pixel(int width, const Body& body) {
  const auto last = static_cast<std::size_t>(width) - 1;
  for (std::size_t x = 0; x < last; ++x) body(x, std::integral_constant<std::size_t, 4>());
  body(last, std::integral_constant<std::size_t, Image::kChannels>());
}

// Works on as many rows as a vector has lanes, which are transposed so that a vector holds one pixel of each.
void resize_width(const Image& from, const ResizeTaps& taps, Image& to) {
  const auto height = static_cast<std::size_t>(from.size.height);
  std::vector<std::int32_t> transposed(static_cast<std::size_t>(from.size.width) * kLanes);
  std::int32_t* columns = transposed.data();
  const auto read = [columns](std::size_t x) HWY_ATTR { return hn::LoadU(di, columns + x * kLanes); };
  for (std::size_t top = 0; top < height; top += kLanes) {
    const std::uint8_t* in[kLanes];
    std::uint8_t* out[kLanes];
    for (std::size_t lane = 0; lane < kLanes; ++lane) {
      const std::size_t y = std::min(top + lane, height - 1);  // spare lanes repeat the last row
      in[lane] = from.row(y);
      out[lane] = to.row(y);
    }
    for_each_pixel(from.size.width, [&](std::size_t x, auto bytes) HWY_ATTR {
      OMMAT_UNROLL
      for (std::size_t lane = 0; lane < kLanes; ++lane)
        std::memcpy(columns + x * kLanes + lane, in[lane] + x * Image::kChannels, bytes);
    });
    for_each_pixel(to.size.width, [&](std::size_t x, auto bytes) HWY_ATTR {
      std::int32_t pixels[kLanes];
      hn::StoreU(blend<Image::kChannels>(taps[x], read), di, pixels);
      OMMAT_UNROLL
      for (std::size_t lane = 0; lane < kLanes; ++lane)
        std::memcpy(out[lane] + x * Image::kChannels, pixels + lane, bytes);
    });
  }
}

void resize_height(const Image& from, const ResizeTaps& taps, Image& to) {
  const hn::Repartition<std::uint8_t, Ints> db;
  constexpr std::size_t kVectorBytes = 4 * kLanes;
  const std::size_t row_bytes = from.row_bytes();
  const std::size_t rest = row_bytes % kVectorBytes;
  for (std::size_t y = 0; y < static_cast<std::size_t>(to.size.height); ++y) {
    const ResizeTaps::Run run = taps[y];
    const std::uint8_t* in = from.pixels.data();
    std::uint8_t* out = to.row(y);
    const auto read = [&](std::size_t row) HWY_ATTR { return hn::BitCast(di, hn::LoadU(db, in + row * row_bytes)); };
    for (std::size_t left = row_bytes / kVectorBytes; left > 0; --left, in += kVectorBytes, out += kVectorBytes) {
      hn::StoreU(hn::BitCast(db, blend<4>(run, read)), db, out);
    }
    if (rest == 0) continue;
    const auto read_rest = [&](std::size_t row)
                               HWY_ATTR { return hn::BitCast(di, hn::LoadN(db, in + row * row_bytes, rest)); };
    hn::StoreN(hn::BitCast(db, blend<4>(run, read_rest)), db, out, rest);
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
