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

// Prefetches the share of `inputs` inputs.
template <std::size_t kInputs>
HWY_INLINE void fetch_upcoming(const std::byte*& upcoming) {
  for (std::size_t at = 0; at < upcoming_bytes(kInputs); at += kCacheLine) hwy::Prefetch(upcoming + at);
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
    IntVector unused = hn::Zero(di);
    return hn::ReorderWidenMulAccumulate(di, a, b, sum, unused);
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

// The byte dot product takes one unsigned side, so weights are stored plus 128, and each chunk of inputs carries the
// sum that takes this away again.
struct Int8 {
  struct InputChunk {
    std::int8_t values[kChunk];
    std::int32_t correction;
    float scale;
  };

  static constexpr Accuracy kAccuracy = Accuracy::rough;
  static constexpr std::size_t row_bytes(std::size_t depth) { return depth / kChunk * sizeof(InputChunk); }
  static constexpr std::size_t panel_bytes(std::size_t depth) { return depth * kPanelColumns; }

  static float round_row(const float* x, std::size_t size, std::byte* row) {
    auto* chunk = reinterpret_cast<InputChunk*>(row);
    for (std::size_t first = 0; first < size; first += kChunk, ++chunk) {
      const std::size_t count = overlap(first, kChunk, size);
      chunk->scale = std::max(peak_of(x + first, count) / kInt8Peak, kLeastScale);
      round_to(x + first, count, chunk->scale, chunk->values, kChunk);
      std::int32_t sum = 0;
      for (const std::int8_t value : chunk->values) sum += value;
      chunk->correction = -128 * sum;
    }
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
    const hn::Repartition<std::uint8_t, Ints> unsigned_bytes;
    const hn::Repartition<std::int8_t, Ints> signed_bytes;
    TileSums<FloatVector, kRows> sums;
    const std::byte* weights = tile.panel;
    const std::byte* upcoming = tile.upcoming;
    for (std::size_t start = 0; start < row_bytes(tile.depth); start += sizeof(InputChunk)) {
      fetch_upcoming<kChunk>(upcoming);
      const auto chunk = [&](std::size_t r) { return tile.rows + r * tile.row_bytes + start; };
      IntVector exact[kRows][2];
      OMMAT_UNROLL for (std::size_t r = 0; r < kRows; ++r) {
        exact[r][0] = exact[r][1] = spread(di, chunk(r) + offsetof(InputChunk, correction));
      }
      OMMAT_UNROLL for (std::size_t at = 0; at < kChunk; at += 4, weights += 8 * kLanes) {
        const auto left = load_as(unsigned_bytes, weights);
        const auto right = load_as(unsigned_bytes, weights + 4 * kLanes);
        OMMAT_UNROLL for (std::size_t r = 0; r < kRows; ++r) {
          const auto x = spread(signed_bytes, chunk(r) + at);
          exact[r][0] = hn::SumOfMulQuadAccumulate(di, left, x, exact[r][0]);
          exact[r][1] = hn::SumOfMulQuadAccumulate(di, right, x, exact[r][1]);
        }
      }
      OMMAT_UNROLL for (std::size_t r = 0; r < kRows; ++r) {
        const FloatVector scale = spread(df, chunk(r) + offsetof(InputChunk, scale));
        sums.at[r][0] = hn::MulAdd(hn::ConvertTo(df, exact[r][0]), scale, sums.at[r][0]);
        sums.at[r][1] = hn::MulAdd(hn::ConvertTo(df, exact[r][1]), scale, sums.at[r][1]);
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
