// A WeightFormat as a type: how it packs a column of weights, rounds a row of inputs, and multiplies the two.
//
// A panel holds kPanelColumns outputs, step after step along the inputs, so that multiplying reads it once from front
// to back. Every output is summed along the inputs in one order, whatever the number of rows.
#if defined(OMMAT_FORMATS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef OMMAT_FORMATS_INL_H
#undef OMMAT_FORMATS_INL_H
#else
#define OMMAT_FORMATS_INL_H
#endif

#include <hwy/cache_control.h>

#include <array>
#include <cstring>

#include "base/units.h"
#include "kernels/rounding-inl.h"
#include "kernels/weights.h"

HWY_BEFORE_NAMESPACE();
namespace ommat::HWY_NAMESPACE {

// Six rows of two vectors fill twelve of AVX2's sixteen registers with sums.
inline constexpr std::size_t kTileRows = 6;
inline constexpr std::size_t kPanelColumns = 2 * kLanes;

// Inputs are padded with zeros to whole chunks.
inline constexpr std::size_t kChunk = 64;
constexpr std::size_t depth_of(std::size_t inputs) { return round_up(inputs, kChunk); }

// Up to kTileRows rounded rows times one panel. The sums are stored with their columns' scales, but not their rows'.
struct TileProduct {
  const std::byte* rows;
  std::size_t row_bytes;
  const std::byte* panel;
  const float* column_scales;
  std::size_t depth;
  float* sums;
  std::size_t sums_stride;
  const std::byte* upcoming = panel;  // upcoming_bytes(depth) from here are fetched into cache meanwhile
};

// Half a byte for each weight of a panel, so two tiles fetch all of an 8-bit one.
constexpr std::size_t upcoming_bytes(std::size_t depth) { return depth * kPanelColumns / 2; }

// Fetches the share of `kInputs` inputs into the second-level cache; the first has no room for another panel.
template <std::size_t kInputs>
HWY_INLINE void fetch_upcoming(const std::byte*& upcoming) {
  for (std::size_t at = 0; at < upcoming_bytes(kInputs); at += kCacheLine) __builtin_prefetch(upcoming + at, 0, 2);
  upcoming += upcoming_bytes(kInputs);
}

// Deals a column's values out to their steps of a panel, kBytes to each.
template <std::size_t kBytes>
HWY_INLINE void deal(const void* values, std::size_t steps, std::byte* first_step, std::size_t column) {
  for (std::size_t step = 0; step < steps; ++step) {
    std::memcpy(first_step + (step * kPanelColumns + column) * kBytes,
                static_cast<const std::byte*>(values) + step * kBytes, kBytes);
  }
}

// The part of a row of `size` values that falls in the `span` from `first`.
constexpr std::size_t overlap(std::size_t first, std::size_t span, std::size_t size) {
  return first < size ? std::min(span, size - first) : 0;
}

template <typename Tag>
HWY_INLINE hn::Vec<Tag> load_as(Tag tag, const std::byte* from) {
  return hn::LoadU(tag, reinterpret_cast<const hn::TFromD<Tag>*>(from));
}

// Four bytes in every lane.
template <typename Tag>
HWY_INLINE hn::Vec<Tag> spread(Tag tag, const std::byte* from) {
  std::int32_t bits = 0;
  std::memcpy(&bits, from, sizeof bits);
  return hn::BitCast(tag, hn::Set(di, bits));
}

HWY_INLINE FloatVector as_floats(FloatVector sums) { return sums; }
HWY_INLINE FloatVector as_floats(IntVector sums) { return hn::ConvertTo(df, sums); }

template <typename Vector, std::size_t kRows>
struct TileSums {
  Vector at[kRows][2];

  HWY_INLINE TileSums() { OMMAT_UNROLL for (auto& row : at) row[0] = row[1] = hn::Zero(hn::DFromV<Vector>()); }

  HWY_INLINE void store_in(const TileProduct& tile) const {
    const FloatVector scales[2] = {load(tile.column_scales), load(tile.column_scales + kLanes)};
    const Matrix to{tile.sums, kRows, kPanelColumns, tile.sums_stride};
    OMMAT_UNROLL for (std::size_t i = 0; i < 2 * kRows; ++i) {
      store(hn::Mul(as_floats(at[i / 2][i % 2]), scales[i % 2]), to.row(i / 2) + i % 2 * kLanes);
    }
  }
};

struct F32 {
  static constexpr Accuracy kAccuracy = Accuracy::full;
  static constexpr std::size_t row_bytes(std::size_t depth) { return depth * 4; }
  static constexpr std::size_t panel_bytes(std::size_t depth) { return depth * kPanelColumns * 4; }

  // Both return the scale that the sums must be multiplied by.
  static float round_row(const float* x, std::size_t size, std::byte* row, std::optional<float> /*length*/ = {}) {
    std::memcpy(row, x, size * 4);
    std::memset(row + size * 4, 0, (depth_of(size) - size) * 4);
    return 1;
  }

  static float pack_column(const float* w, std::size_t size, std::byte* panel, std::size_t column) {
    constexpr std::array<float, kChunk> kZeros{};
    deal<4>(w, size, panel, column);
    deal<4>(kZeros.data(), depth_of(size) - size, panel + panel_bytes(size), column);
    return 1;
  }

  template <std::size_t kRows>
  static HWY_NOINLINE void multiply(const TileProduct& tile) {
    TileSums<FloatVector, kRows> sums;
    const std::byte* weights = tile.panel;
    for (std::size_t at = 0; at < row_bytes(tile.depth); at += 4, weights += 8 * kLanes) {
      const FloatVector left = load_as(df, weights);
      const FloatVector right = load_as(df, weights + 4 * kLanes);
      OMMAT_UNROLL for (std::size_t r = 0; r < kRows; ++r) {
        const FloatVector x = spread(df, tile.rows + r * tile.row_bytes + at);
        sums.at[r][0] = hn::MulAdd(x, left, sums.at[r][0]);
        sums.at[r][1] = hn::MulAdd(x, right, sums.at[r][1]);
      }
    }
    sums.store_in(tile);
  }
};

struct Int16 {
  static constexpr Accuracy kAccuracy = Accuracy::rough;
  static constexpr std::size_t row_bytes(std::size_t depth) { return depth * 2; }
  static constexpr std::size_t panel_bytes(std::size_t depth) { return depth * kPanelColumns * 2; }

  // `length` may be given as any upper bound.
  static float round_row(const float* x, std::size_t size, std::byte* row, std::optional<float> length = {}) {
    const float scale = std::max((length ? *length : length_of(x, size)) / kInputLength, kLeastScale);
    round_to(x, size, scale, reinterpret_cast<std::int16_t*>(row), depth_of(size));
    return scale;
  }

  static float column_scale(const float* w, std::size_t size) {
    return std::max({length_of(w, size) / kWeightLength, peak_of(w, size) / kInt16Peak, kLeastScale});
  }

  static float pack_column(const float* w, std::size_t size, std::byte* panel, std::size_t column) {
    const float scale = column_scale(w, size);
    for (std::size_t first = 0; first < size; first += kChunk) {
      std::int16_t rounded[kChunk];
      round_to(w + first, overlap(first, kChunk, size), scale, rounded, kChunk);
      deal<4>(rounded, kChunk / 2, panel + panel_bytes(first), column);
    }
    return scale;
  }

  static HWY_INLINE IntVector add_pair_products(ShortVector a, ShortVector b, IntVector sum) {
#if HWY_TARGET == HWY_AVX3_DL
    // Given the intrinsic, GCC copies every sum to another register and back.
    asm("vpdpwssd %1, %2, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
    return sum;
#elif HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
    // Left to itself, GCC does all the multiplying first, runs out of registers and loses half the speed.
    IntVector product;
    asm volatile("vpmaddwd %2, %3, %1; vpaddd %1, %0, %0" : "+v"(sum.raw), "=v"(product.raw) : "v"(a.raw), "v"(b.raw));
    return sum;
#else
    return hn::Add(sum, hn::WidenMulPairwiseAdd(di, a, b));
#endif
  }

  // Adds two inputs of each row, from byte `at` on, times their weights.
  template <std::size_t kRows>
  static HWY_INLINE void step(const TileProduct& tile, std::size_t at, ShortVector left, ShortVector right,
                              TileSums<IntVector, kRows>& sums) {
    OMMAT_UNROLL for (std::size_t r = 0; r < kRows; ++r) {
      const ShortVector x = spread(ds, tile.rows + r * tile.row_bytes + at);
      sums.at[r][0] = add_pair_products(x, left, sums.at[r][0]);
      sums.at[r][1] = add_pair_products(x, right, sums.at[r][1]);
    }
  }

  template <std::size_t kRows>
  static HWY_NOINLINE void multiply(const TileProduct& tile) {
    TileSums<IntVector, kRows> sums;
    const std::byte* weights = tile.panel;
    const std::byte* upcoming = tile.upcoming;
    for (std::size_t at = 0; at < row_bytes(tile.depth); at += 16) {
      fetch_upcoming<8>(upcoming);
      OMMAT_UNROLL for (std::size_t i = 0; i < 16; i += 4, weights += 8 * kLanes) {
        step(tile, at + i, load_as(ds, weights), load_as(ds, weights + 4 * kLanes), sums);
      }
    }
    sums.store_in(tile);
  }
};

// The byte dot product takes one unsigned side, so weights are stored plus 128. A row of inputs holds its values, a
// scale for each chunk, and then the amount that takes the 128 away again.
struct Int8 {
  static constexpr Accuracy kAccuracy = Accuracy::rough;
  static constexpr std::size_t row_bytes(std::size_t depth) { return depth + (depth / kChunk + 1) * sizeof(float); }
  static constexpr std::size_t panel_bytes(std::size_t depth) { return depth * kPanelColumns; }

  static HWY_INLINE IntVector add_quad_products(IntVector unsigned_bytes, IntVector signed_bytes, IntVector sum) {
#if HWY_TARGET == HWY_AVX3_DL
    asm("vpdpbusd %2, %1, %0" : "+v"(sum.raw) : "v"(unsigned_bytes.raw), "v"(signed_bytes.raw));
    return sum;
#else
    return hn::SumOfMulQuadAccumulate(di, hn::BitCast(hn::Repartition<std::uint8_t, Ints>(), unsigned_bytes),
                                      hn::BitCast(hn::Repartition<std::int8_t, Ints>(), signed_bytes), sum);
#endif
  }

  // In three passes, since each step of a chunk would wait long for the one before.
  static float round_row(const float* x, std::size_t size, std::byte* row) {
    const std::size_t chunks = depth_of(size) / kChunk;
    auto* values = reinterpret_cast<std::int8_t*>(row);
    auto* scales = reinterpret_cast<float*>(row + depth_of(size));
    const auto for_each_chunk = [&](const auto& body) HWY_ATTR {
      for (std::size_t i = 0; i < size / kChunk; ++i) body(i, kChunk);
      if (size % kChunk != 0) body(chunks - 1, size % kChunk);
    };
    for_each_chunk([&](std::size_t i, std::size_t count)
                       HWY_ATTR { scales[i] = peak_of(x + i * kChunk, count) * (1 / kInt8Peak) + kLeastScale; });
    for_each_chunk([&](std::size_t i, std::size_t count)
                       HWY_ATTR { round_to(x + i * kChunk, count, scales[i], values + i * kChunk, kChunk); });
    FloatVector total = hn::Zero(df);
    for (std::size_t at = 0; at < chunks * kChunk; at += 4 * kLanes) {
      const IntVector sums = add_quad_products(hn::Set(di, 0x0101'0101), load_as(di, row + at), hn::Zero(di));
      total = hn::MulAdd(as_floats(sums), hn::Set(df, scales[at / kChunk]), total);
    }
    scales[chunks] = -128 * hn::ReduceSum(df, total);
    return 1;
  }

  static float pack_column(const float* w, std::size_t size, std::byte* panel, std::size_t column) {
    const float scale = std::max(peak_of(w, size) / kInt8Peak, kLeastScale);
    for (std::size_t first = 0; first < size; first += kChunk) {
      std::int8_t rounded[kChunk];
      round_to(w + first, overlap(first, kChunk, size), scale, rounded, kChunk);
      for (std::int8_t& value : rounded) value = static_cast<std::int8_t>(value ^ 0x80);
      deal<4>(rounded, kChunk / 4, panel + panel_bytes(first), column);
    }
    return scale;
  }

  template <std::size_t kRows>
  static HWY_NOINLINE void multiply(const TileProduct& tile) {
    TileSums<FloatVector, kRows> sums;
    const auto in_row = [&](std::size_t r, std::size_t at) { return tile.rows + r * tile.row_bytes + at; };
    OMMAT_UNROLL for (std::size_t r = 0; r < kRows; ++r) {
      sums.at[r][0] = sums.at[r][1] = spread(df, in_row(r, row_bytes(tile.depth) - sizeof(float)));
    }
    const std::byte* weights = tile.panel;
    const std::byte* upcoming = tile.upcoming;
    for (std::size_t start = 0, scale_at = tile.depth; start < tile.depth; start += kChunk, scale_at += sizeof(float)) {
      TileSums<IntVector, kRows> exact;
      OMMAT_UNROLL for (std::size_t at = 0; at < kChunk; at += 4, weights += 8 * kLanes) {
        fetch_upcoming<4>(upcoming);
        const IntVector left = load_as(di, weights);
        const IntVector right = load_as(di, weights + 4 * kLanes);
        OMMAT_UNROLL for (std::size_t r = 0; r < kRows; ++r) {
          const IntVector x = spread(di, in_row(r, start + at));
          exact.at[r][0] = add_quad_products(left, x, exact.at[r][0]);
          exact.at[r][1] = add_quad_products(right, x, exact.at[r][1]);
        }
      }
      OMMAT_UNROLL for (std::size_t r = 0; r < kRows; ++r) {
        const FloatVector scale = spread(df, in_row(r, scale_at));
        sums.at[r][0] = hn::MulAdd(as_floats(exact.at[r][0]), scale, sums.at[r][0]);
        sums.at[r][1] = hn::MulAdd(as_floats(exact.at[r][1]), scale, sums.at[r][1]);
      }
    }
    sums.store_in(tile);
  }
};

template <typename Format, std::size_t kRows = kTileRows>
HWY_INLINE void multiply(std::size_t rows, const TileProduct& tile) {
  if (rows >= kRows) {
    Format::template multiply<kRows>(tile);
  } else if constexpr (kRows > 1) {
    multiply<Format, kRows - 1>(rows, tile);
  }
}

}  // namespace ommat::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
