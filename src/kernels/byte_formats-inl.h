// The formats whose inputs have 8 bits too. Weights and inputs alike go through a Hadamard rotation, which changes no
// dot product but spreads an outlier over its chunk, so that it no longer sets the scale of all the rest.
//
// x86 multiplies unsigned bytes by signed ones. So inputs are stored plus an offset, and a panel holds the amounts that
// take it away again.
#if defined(OMMAT_BYTE_FORMATS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef OMMAT_BYTE_FORMATS_INL_H
#undef OMMAT_BYTE_FORMATS_INL_H
#else
#define OMMAT_BYTE_FORMATS_INL_H
#endif

#include "kernels/formats-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ommat::HWY_NAMESPACE {

// kChunk values times a Hadamard matrix, which makes them 8 times as long.
struct RotatedChunk {
  static constexpr std::size_t kVectors = kChunk / kLanes;
  static constexpr float kGain = 8;

  // Values past `count` are zero.
  HWY_INLINE RotatedChunk(const float* x, std::size_t count) {
    // Without mixed signs, the values' mean would gather in the first of them.
    alignas(kCacheLine) static constexpr auto kSigns = [] {
      std::array<float, kChunk> signs{};
      for (std::size_t i = 0; i < kChunk; ++i) signs[i] = std::popcount(i & i >> 3) % 2 == 0 ? 1 : -1;
      return signs;
    }();
    float padded[kChunk];
    if (count < kChunk) {
      std::fill(std::copy_n(x, count, padded), std::end(padded), 0.0F);
      x = padded;
    }
    OMMAT_UNROLL for (std::size_t v = 0; v < kVectors; ++v) {
      at[v] = mix_lanes<1>(hn::Mul(load(x + v * kLanes), load(&kSigns[v * kLanes])));
    }
    mix_vectors<1>();
  }

  FloatVector at[kVectors];

 private:
  template <int kDistance, typename Vector>
  static HWY_INLINE Vector partners(Vector v) {
    if constexpr (kDistance == 1) return hn::Shuffle2301(v);
    if constexpr (kDistance == 2) return hn::Shuffle1032(v);
    if constexpr (kDistance == 4) return hn::SwapAdjacentBlocks(v);
    if constexpr (kDistance == 8) return hn::ConcatLowerUpper(df, v, v);
  }

  template <int kDistance>
  static HWY_INLINE FloatVector mix_lanes(FloatVector v) {
    if constexpr (kDistance == kLanes) {
      return v;
    } else {
      const auto is_second = hn::RebindMask(df, hn::TestBit(hn::Iota(di, 0), hn::Set(di, kDistance)));
      const FloatVector signs = hn::IfThenElse(is_second, hn::Set(df, -1), hn::Set(df, 1));
      return mix_lanes<2 * kDistance>(hn::MulAdd(v, signs, partners<kDistance>(v)));
    }
  }

  template <std::size_t kDistance>
  HWY_INLINE void mix_vectors() {
    OMMAT_UNROLL for (std::size_t v = 0; v < kVectors; ++v) {
      if ((v & kDistance) != 0) continue;
      const FloatVector first = at[v];
      at[v] = hn::Add(first, at[v + kDistance]);
      at[v + kDistance] = hn::Sub(first, at[v + kDistance]);
    }
    if constexpr (2 * kDistance < kVectors) mix_vectors<2 * kDistance>();
  }
};

// Writes whole chunks to `to`, which may be `x`. Returns their peak, which is NaN if any value is.
HWY_INLINE float rotate_row(const float* x, std::size_t size, float* to) {
  IntVector peak = hn::Zero(di);
  for (std::size_t first = 0; first < size; first += kChunk) {
    const RotatedChunk chunk(x + first, size - first);
    OMMAT_UNROLL for (std::size_t v = 0; v < RotatedChunk::kVectors; ++v) {
      store(chunk.at[v], to + first + v * kLanes);
      peak = hn::Max(peak, hn::BitCast(di, hn::Abs(chunk.at[v])));
    }
  }
  return std::bit_cast<float>(hn::ReduceMax(di, peak));
}

// Stores kCount bytes: each of `values` times `factor`, rounded, plus `offset`.
template <std::size_t kCount>
HWY_INLINE void store_bytes(const FloatVector* values, FloatVector factor, int offset, std::byte* to) {
  const auto shorts = [&](std::size_t v) HWY_ATTR __attribute__((always_inline)) {
    return hn::OrderedDemote2To(ds, hn::NearestInt(hn::Mul(values[v], factor)),
                                hn::NearestInt(hn::Mul(values[v + 1], factor)));
  };
  const auto put = [&](auto bytes, std::size_t v) HWY_ATTR __attribute__((always_inline)) {
    const hn::DFromV<decltype(bytes)> tag;
    hn::StoreU(hn::Add(bytes, hn::Set(tag, static_cast<std::int8_t>(offset))), tag,
               reinterpret_cast<std::int8_t*>(to) + v * kLanes);
  };
  if constexpr (kCount == 2 * kLanes) {
    put(hn::DemoteTo(hn::Rebind<std::int8_t, Shorts>(), shorts(0)), 0);
  } else {
    OMMAT_UNROLL for (std::size_t v = 0; v < kCount / kLanes; v += 4) {
      put(hn::OrderedDemote2To(SignedBytes(), shorts(v), shorts(v + 2)), v);
    }
  }
}

HWY_INLINE void quantise_chunk(const float* x, float scale, int offset, std::byte* to) {
  FloatVector values[RotatedChunk::kVectors];
  OMMAT_UNROLL for (std::size_t v = 0; v < RotatedChunk::kVectors; ++v) values[v] = load(x + v * kLanes);
  store_bytes<kChunk>(values, hn::Set(df, 1 / scale), offset, to);
}

// A panel's first step holds the sums to start from. No scale lies inside a dot product.
struct Int8 {
  using Sum = std::int32_t;
  static constexpr bool kUsesDot = true;
  static constexpr int kOffset = 128;
  static constexpr std::size_t kStartBytes = 4 * kPanelColumns;
  static constexpr std::size_t row_bytes(std::size_t depth) { return depth; }
  static constexpr std::size_t panel_bytes(std::size_t depth) { return kStartBytes + depth * kPanelColumns; }

  // AMX needs no offset, and keeps a row's chunks apart.
  static float quantise_row(const float* x, std::size_t size, std::byte* row, float* work, int offset = kOffset,
                            std::size_t chunk_stride = kChunk) {
    const float scale = std::max(rotate_row(x, size, work) / kInt8Peak, kLeastScale);
    for (std::size_t i = 0; i < size; i += kChunk, row += chunk_stride) quantise_chunk(work + i, scale, offset, row);
    return scale / RotatedChunk::kGain;
  }

  static float pack_column(float* w, std::size_t size, std::byte* panel, std::size_t column) {
    const float scale = std::max(rotate_row(w, size, w) / kInt8Peak, kLeastScale);
    std::int32_t start = 0;
    for (std::size_t first = 0; first < size; first += kChunk) {
      std::byte quantised[kChunk];
      quantise_chunk(w + first, scale, 0, quantised);
      for (const std::byte value : quantised) start -= kOffset * static_cast<std::int8_t>(value);
      scatter_column<4>(quantised, kChunk / 4, panel + panel_bytes(first), column);
    }
    scatter_column<4>(&start, 1, panel, column);
    return scale / RotatedChunk::kGain;
  }

  template <typename Dot, std::size_t kRows>
  static HWY_NOINLINE void multiply(const TileProduct& tile) {
    TileSums<IntVector, kRows> sums;
    OMMAT_UNROLL for (std::size_t i = 0; i < 2 * kRows; ++i) {
      sums.at[i / 2][i % 2] = load_as(di, tile.panel + i % 2 * 4 * kLanes);
    }
    const std::byte* weights = tile.panel + kStartBytes;
    const std::byte* prefetch = tile.prefetch;
    for (std::size_t at = 0; at < tile.depth; at += 16) {
      prefetch_share<16>(prefetch);
      OMMAT_UNROLL for (std::size_t i = 0; i < 16; i += 4, weights += 8 * kLanes) {
        const IntVector left = load_as(di, weights);
        const IntVector right = load_as(di, weights + 4 * kLanes);
        OMMAT_UNROLL for (std::size_t r = 0; r < kRows; ++r) {
          const IntVector x = broadcast(di, tile.rows + r * tile.row_bytes + at + i);
          sums.at[r][0] = Dot::add_quads(x, left, sums.at[r][0]);
          sums.at[r][1] = Dot::add_quads(x, right, sums.at[r][1]);
        }
      }
    }
    sums.store_in(tile);
  }
};

// Without VNNI, bytes are multiplied twice as fast as 16-bit values, but into 16-bit sums. Within a run of 32 inputs,
// the first two of every four go to one such sum and the others to a second. The limits below keep both exact. They are
// then widened by a multiplication that gives each group of 16 inputs a scale of its own at no cost.
struct BoundedInt8 {
  using Sum = std::int32_t;
  static constexpr bool kUsesDot = false;
  static constexpr std::size_t kRun = 32;

  // A run of a row ends with its groups' multipliers. That of a panel begins with the sums to start from.
  static constexpr std::size_t kRowRunBytes = kRun + 4;
  static constexpr std::size_t row_bytes(std::size_t depth) { return depth / kRun * kRowRunBytes; }
  static constexpr std::size_t panel_bytes(std::size_t depth) { return row_bytes(depth) * kPanelColumns; }

  // The sum of two products saturates, so it must fit with the offset. A group's sum wraps, so it need fit only
  // without, and is at most the product of the two L2 norms. Rounding adds up to 1 to a pair, and 2 to a norm.
  static constexpr int kOffset = 90;  // the inputs' peak
  static constexpr float kPairPeak = 181;
  static constexpr float kInputGroupNorm = 154;
  static constexpr float kWeightGroupNorm = 208;
  static_assert(2 * kOffset * (kPairPeak + 1) <= INT16_MAX);
  static_assert((kInputGroupNorm + 2) * (kWeightGroupNorm + 2) <= INT16_MAX);

  static float quantise_row(const float* x, std::size_t size, std::byte* row, float* /*work*/) {
    // All multipliers together stay under 2^16, so that the 32-bit sum cannot overflow.
    // NOLINTNEXTLINE(bugprone-integer-division): a count of whole groups
    const auto groups = static_cast<float>(depth_of(size) / 16);
    const float most = std::min(32'000.0F, (65'000 - groups) / std::sqrt(groups));
    const float scale = std::max(l2_norm(x, size) / (kOffset * most), kLeastScale);
    const Four inverse = hn::Set(four, 1 / (scale * RotatedChunk::kGain));
    for (std::size_t first = 0; first < size; first += kChunk) {
      const RotatedChunk chunk(x + first, size - first);
      OMMAT_UNROLL for (std::size_t v = 0; v < RotatedChunk::kVectors; v += kRunVectors, row += kRowRunBytes) {
        const Four least_steps = hn::Max(hn::Mul(group_norms(chunk.at + v), hn::Set(four, 1 / kInputGroupNorm)),
                                         hn::Mul(group_peaks(chunk.at + v), hn::Set(four, 1.0F / kOffset)));
        // Rounds up, and to at least 1.
        const auto whole = hn::ConvertInRangeTo(four_ints, hn::MulAdd(least_steps, inverse, hn::Set(four, 1)));
        const Four factors = hn::Div(inverse, hn::ConvertTo(four, whole));
        store_bytes<kRun>(chunk.at + v, hn::BroadcastBlock<0>(hn::ResizeBitCast(df, factors)), kOffset, row);
        store_groups(whole, row + kRun);
      }
    }
    return scale;
  }

  static float pack_column(float* w, std::size_t size, std::byte* panel, std::size_t column) {
    const float peak = rotate_row(w, size, w);
    const auto for_each_run = [&](const auto& body) HWY_ATTR {
      for (std::size_t first = 0; first < depth_of(size); first += kRun) {
        FloatVector run[kRunVectors];
        OMMAT_UNROLL for (std::size_t v = 0; v < kRunVectors; ++v) run[v] = load(w + first + v * kLanes);
        body(run, panel + panel_bytes(first));
      }
    };
    Four lengths = hn::Zero(four);
    FloatVector pairs = hn::Zero(df);
    for_each_run([&](const FloatVector(&run)[kRunVectors], std::byte*) HWY_ATTR {
      lengths = hn::Max(lengths, group_norms(run));
      for (const FloatVector values : run) pairs = hn::Max(pairs, hn::Abs(hn::Add(values, hn::Shuffle2301(values))));
    });
    const float scale = std::max({peak / kInt8Peak, hn::ReduceMax(df, pairs) / kPairPeak,
                                  hn::ReduceMax(four, lengths) / kWeightGroupNorm, kLeastScale});
    const FloatVector factor = hn::Set(df, 1 / scale);
    for_each_run([&](const FloatVector(&run)[kRunVectors], std::byte* to) HWY_ATTR {
      IntVector sums = hn::Zero(di);
      for (const FloatVector values : run) sums = hn::Add(sums, hn::NearestInt(hn::Mul(values, factor)));
      const auto halves = add_blocks(sums);
      std::byte steps[kRowRunBytes];
      store_groups(hn::Mul(hn::Add(halves, hn::Shuffle2301(halves)), hn::Set(four_ints, -kOffset)), steps);
      store_bytes<kRun>(run, factor, 0, steps + 4);
      scatter_column<4>(steps, kRowRunBytes / 4, to, column);
    });
    return scale / RotatedChunk::kGain;
  }

  // The 16-bit sums fill the registers, so the 32-bit ones stay in memory.
  template <typename Dot, std::size_t kRows>
  static HWY_NOINLINE void multiply(const TileProduct& tile) {
    TileSums<IntVector, kRows>().store_in(tile);
    auto* sums = static_cast<std::int32_t*>(tile.sums);
    const std::byte* weights = tile.panel;
    const std::byte* prefetch = tile.prefetch;
    const std::size_t stride = tile.row_bytes;
    for (const std::byte *x = tile.rows, *end = x + row_bytes(tile.depth); x < end; x += kRowRunBytes) {
      prefetch_share<kRun>(prefetch);
      ShortVector groups[kRows][2];
      const ShortVector starts[2] = {load_as(ds, weights), load_as(ds, weights + 4 * kLanes)};
      weights += 8 * kLanes;
      OMMAT_UNROLL for (std::size_t at = 0; at < kRun; at += 4, weights += 8 * kLanes) {
        const IntVector columns[2] = {load_as(di, weights), load_as(di, weights + 4 * kLanes)};
        OMMAT_UNROLL for (std::size_t r = 0; r < kRows; ++r) {
          add_byte_pairs(broadcast(di, x + r * stride + at), columns, at == 0 ? starts : groups[r], groups[r]);
        }
      }
      OMMAT_UNROLL for (std::size_t r = 0; r < kRows; ++r) {
        const ShortVector multipliers = broadcast(ds, x + r * stride + kRun);
        OMMAT_UNROLL for (std::size_t half = 0; half < 2; ++half) {
          std::int32_t* sum = sums + (2 * r + half) * kLanes;
          hn::Store(hn::Add(hn::WidenMulPairwiseAdd(di, groups[r][half], multipliers), hn::Load(di, sum)), di, sum);
        }
      }
    }
  }

 private:
  // A figure for a run's first group twice, then for its second twice.
  static constexpr hn::FixedTag<float, 4> four{};
  static constexpr hn::FixedTag<std::int32_t, 4> four_ints{};
  using Four = hn::Vec<decltype(four)>;
  static constexpr std::size_t kRunVectors = kRun / kLanes;

  static HWY_INLINE Four group_norms(const FloatVector* run) {
    FloatVector squares = hn::Mul(run[0], run[0]);
    OMMAT_UNROLL for (std::size_t v = 1; v < kRunVectors; ++v) squares = hn::MulAdd(run[v], run[v], squares);
    const Four halves = add_blocks(squares);
    return hn::Sqrt(hn::Add(halves, hn::Shuffle2301(halves)));
  }

  static HWY_INLINE Four group_peaks(const FloatVector* run) {
    FloatVector peaks = hn::Abs(run[0]);
    OMMAT_UNROLL for (std::size_t v = 1; v < kRunVectors; ++v) peaks = hn::Max(peaks, hn::Abs(run[v]));
    const Four halves = fold_blocks(peaks, [](auto a, auto b) HWY_ATTR { return hn::Max(a, b); });
    return hn::Max(halves, hn::Shuffle2301(halves));
  }

  // The low 16 bits of each group's figure.
  static HWY_INLINE void store_groups(hn::Vec<decltype(four_ints)> figures, std::byte* to) {
    const std::int16_t both[2] = {static_cast<std::int16_t>(hn::GetLane(figures)),
                                  static_cast<std::int16_t>(hn::ExtractLane(figures, 2))};
    std::memcpy(to, both, sizeof both);
  }
};

}  // namespace ommat::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
