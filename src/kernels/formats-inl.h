// A WeightFormat as a type: how it packs a column of weights, quantises a row of inputs, and multiplies the two.
//
// A panel holds kPanelColumns outputs, step after step along the inputs, so that multiplying reads it once from front
// to back. Every output is summed along the inputs in one order, whatever the number of rows.
#if defined(OMMAT_FORMATS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef OMMAT_FORMATS_INL_H
#undef OMMAT_FORMATS_INL_H
#else
#define OMMAT_FORMATS_INL_H
#endif

#include <array>
#include <bit>
#include <cstring>

#include "base/units.h"
#include "kernels/dot_products-inl.h"
#include "kernels/quantise-inl.h"
#include "kernels/weights.h"

HWY_BEFORE_NAMESPACE();
namespace ommat::HWY_NAMESPACE {

// Six rows of two vectors fill twelve of AVX2's sixteen registers with sums.
inline constexpr std::size_t kTileRows = 6;
inline constexpr std::size_t kPanelColumns = 2 * kLanes;

// Inputs are padded with zeros to whole chunks.
inline constexpr std::size_t kChunk = 64;
constexpr std::size_t depth_of(std::size_t inputs) { return round_up(inputs, kChunk); }

// Up to kTileRows quantised rows times one panel. The sums are stored without their scales, a panel's width to a row.
struct TileProduct {
  const std::byte* rows;
  std::size_t row_bytes;
  const std::byte* panel;
  std::size_t depth;
  void* sums;
  const std::byte* prefetch = panel;  // prefetch_bytes(depth) from here are prefetched meanwhile
};

// Half a byte for each weight of a panel, so two tiles fetch all of an 8-bit one.
constexpr std::size_t prefetch_bytes(std::size_t depth) { return depth * kPanelColumns / 2; }

// Fetches the share of `kInputs` inputs into the second-level cache; the first has no room for another panel.
template <std::size_t kInputs>
HWY_INLINE void prefetch_share(const std::byte*& prefetch) {
  for (std::size_t at = 0; at < prefetch_bytes(kInputs); at += kCacheLine) __builtin_prefetch(prefetch + at, 0, 2);
  prefetch += prefetch_bytes(kInputs);
}

// Copies a column's values into a panel, kBytes to each step.
template <std::size_t kBytes>
HWY_INLINE void scatter_column(const void* values, std::size_t steps, std::byte* first_step, std::size_t column) {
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
HWY_INLINE hn::Vec<Tag> broadcast(Tag tag, const std::byte* from) {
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
    const hn::DFromV<Vector> tag;
    auto* to = static_cast<hn::TFromV<Vector>*>(tile.sums);
    OMMAT_UNROLL for (std::size_t i = 0; i < 2 * kRows; ++i) hn::Store(at[i / 2][i % 2], tag, to + i * kLanes);
  }
};

struct F32 {
  using Sum = float;
  static constexpr bool kUsesDot = false;
  static constexpr std::size_t row_bytes(std::size_t depth) { return depth * 4; }
  static constexpr std::size_t panel_bytes(std::size_t depth) { return depth * kPanelColumns * 4; }

  // Both return the scale that the sums must be multiplied by. `work` has room for a padded row, and may be `x`.
  static float quantise_row(const float* x, std::size_t size, std::byte* row, float* /*work*/) {
    std::memcpy(row, x, size * 4);
    std::memset(row + size * 4, 0, (depth_of(size) - size) * 4);
    return 1;
  }

  static float pack_column(const float* w, std::size_t size, std::byte* panel, std::size_t column) {
    constexpr std::array<float, kChunk> kZeros{};
    scatter_column<4>(w, size, panel, column);
    scatter_column<4>(kZeros.data(), depth_of(size) - size, panel + panel_bytes(size), column);
    return 1;
  }

  template <typename Dot, std::size_t kRows>
  static HWY_INLINE void multiply(const TileProduct& tile) {
    multiply_as<float, kRows>(tile);
  }

 protected:
  template <typename Kept, std::size_t kRows>
  static HWY_NOINLINE void multiply_as(const TileProduct& tile) {
    const auto read = [](const std::byte* from) HWY_ATTR {
      if constexpr (std::is_same_v<Kept, float>) {
        return load_as(df, from);
      } else {
        return hn::PromoteTo(df, load_as(hn::Rebind<Kept, Floats>(), from));
      }
    };
    TileSums<FloatVector, kRows> sums;
    const std::byte* weights = tile.panel;
    for (std::size_t at = 0; at < row_bytes(tile.depth); at += 4, weights += sizeof(Kept) * kPanelColumns) {
      const FloatVector left = read(weights);
      const FloatVector right = read(weights + sizeof(Kept) * kLanes);
      OMMAT_UNROLL for (std::size_t r = 0; r < kRows; ++r) {
        const FloatVector x = broadcast(df, tile.rows + r * tile.row_bytes + at);
        sums.at[r][0] = hn::MulAdd(x, left, sums.at[r][0]);
        sums.at[r][1] = hn::MulAdd(x, right, sums.at[r][1]);
      }
    }
    sums.store_in(tile);
  }
};

// A column's peak is scaled to 2^14 or more, so a 16-bit weight of either kind is kept exactly unless it is under 2^-28
// of that peak. The scale is a power of two, so the results then have the bits of F32's.
struct F16 : F32 {
  static constexpr std::size_t panel_bytes(std::size_t depth) { return depth * kPanelColumns * 2; }

  static float pack_column(const float* w, std::size_t size, std::byte* panel, std::size_t column) {
    const auto peak = std::bit_cast<std::uint32_t>(std::max(max_abs(w, size), kLeastScale));
    const float scale = std::bit_cast<float>(peak & 0x7F80'0000) * 0x1p-14F;
    const FloatVector factor = hn::Set(df, 1 / scale);
    const hn::Rebind<hwy::float16_t, Floats> halves;
    for_each_vector(size, [&](std::size_t i, std::size_t count) HWY_ATTR {
      hwy::float16_t kept[kLanes];
      hn::StoreU(hn::DemoteTo(halves, hn::Mul(load(w + i, count), factor)), halves, kept);
      scatter_column<2>(kept, kLanes, panel + panel_bytes(i), column);
    });
    // Where float16 is emulated, a NaN would become a number.
    return std::isnan(l2_norm(w, size)) ? NAN : scale;
  }

  template <typename Dot, std::size_t kRows>
  static HWY_INLINE void multiply(const TileProduct& tile) {
    multiply_as<hwy::float16_t, kRows>(tile);
  }
};

struct Int16 {
  using Sum = std::int32_t;
  static constexpr bool kUsesDot = true;
  static constexpr std::size_t row_bytes(std::size_t depth) { return depth * 2; }
  static constexpr std::size_t panel_bytes(std::size_t depth) { return depth * kPanelColumns * 2; }

  static float quantise_row(const float* x, std::size_t size, std::byte* row, float* /*work*/) {
    const float scale = std::max(l2_norm(x, size) / kInputNorm, kLeastScale);
    quantise(x, size, scale, reinterpret_cast<std::int16_t*>(row), depth_of(size));
    return scale;
  }

  static float column_scale(const float* w, std::size_t size) {
    return std::max({l2_norm(w, size) / kWeightNorm, max_abs(w, size) / kInt16Peak, kLeastScale});
  }

  static float pack_column(const float* w, std::size_t size, std::byte* panel, std::size_t column) {
    const float scale = column_scale(w, size);
    for (std::size_t first = 0; first < size; first += kChunk) {
      std::int16_t quantised[kChunk];
      quantise(w + first, overlap(first, kChunk, size), scale, quantised, kChunk);
      scatter_column<4>(quantised, kChunk / 2, panel + panel_bytes(first), column);
    }
    return scale;
  }

  // Returns a function from a step, counted from `first_step`, to the weights of its left or right vector.
  static HWY_INLINE auto vectors_of(const std::byte* first_step, std::size_t half) {
    return [=](std::size_t step) HWY_ATTR { return load_as(ds, first_step + (2 * step + half) * 4 * kLanes); };
  }

  // Adds two inputs of each row, from byte `at` on, times their weights.
  template <typename Dot, std::size_t kRows>
  static HWY_INLINE void step(const TileProduct& tile, std::size_t at, ShortVector left, ShortVector right,
                              TileSums<IntVector, kRows>& sums) {
    OMMAT_UNROLL for (std::size_t r = 0; r < kRows; ++r) {
      const ShortVector x = broadcast(ds, tile.rows + r * tile.row_bytes + at);
      sums.at[r][0] = Dot::add_pairs(x, left, sums.at[r][0]);
      sums.at[r][1] = Dot::add_pairs(x, right, sums.at[r][1]);
    }
  }

  template <typename Dot, std::size_t kRows>
  static HWY_NOINLINE void multiply(const TileProduct& tile) {
    TileSums<IntVector, kRows> sums;
    const std::byte* weights = tile.panel;
    const std::byte* prefetch = tile.prefetch;
    for (std::size_t at = 0; at < row_bytes(tile.depth); at += 16) {
      prefetch_share<8>(prefetch);
      OMMAT_UNROLL for (std::size_t i = 0; i < 16; i += 4, weights += 8 * kLanes) {
        step<Dot>(tile, at + i, load_as(ds, weights), load_as(ds, weights + 4 * kLanes), sums);
      }
    }
    sums.store_in(tile);
  }
};

template <typename Format, typename Dot, std::size_t kRows = kTileRows>
HWY_INLINE void multiply(std::size_t rows, const TileProduct& tile) {
  if (rows >= kRows) {
    Format::template multiply<std::conditional_t<Format::kUsesDot, Dot, PlainDot>, kRows>(tile);
  } else if constexpr (kRows > 1) {
    multiply<Format, Dot, kRows - 1>(rows, tile);
  }
}

}  // namespace ommat::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
