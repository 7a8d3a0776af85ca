// The text model's attention in `fast`. Decoding's few queries put tokens side by side in a vector, and prefill's many
// put queries side by side. Every sum over a block of tokens is of integers, and so exact in any order; every other
// step is the same code on single lanes. So the two are bit-identical.
#if defined(OMMAT_QUANTISED_ATTENTION_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef OMMAT_QUANTISED_ATTENTION_INL_H
#undef OMMAT_QUANTISED_ATTENTION_INL_H
#else
#define OMMAT_QUANTISED_ATTENTION_INL_H
#endif

#include <limits>

#include "kernels/attention_numbers-inl.h"
#include "kernels/page_queries-inl.h"
#include "kernels/quantised_pages-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ommat::HWY_NAMESPACE {

using QuantisedHead = HeadPages<std::int16_t>;

// The tokens from `first` to the next position that kBlockTokens divides, so a token's block does not depend on where a
// window starts. They are padded to a multiple of `unit`. Their values are fetched while their keys are scored, and the
// next block's keys while they are mixed, so memory is never idle.
struct TokenBlock {
  static constexpr std::size_t kKeysAhead = 16;

  TokenBlock(const QuantisedHead& head, std::size_t start, std::size_t unit)
      : keys(head.keys),
        values(head.values),
        first(start),
        length(std::min(kBlockTokens - (head.first_position + first) % kBlockTokens, head.context.size() - first)),
        count(round_up(length, unit)) {
    const std::size_t needed = std::min(std::size(offsets), 2 * count + kKeysAhead);
    const std::size_t present = std::min(needed, head.context.size() - first);
    const auto padded = static_cast<std::uint32_t>(head.padded);
    for (std::size_t i = 0; i < present; ++i) offsets[i] = std::size_t{head.context[first + i]} * padded;
    std::fill(offsets + present, offsets + needed, offsets[present - 1]);
  }

  // How many of its tokens come before `end` in the context.
  [[nodiscard]] std::size_t before(std::size_t end) const { return overlap(first, length, end); }

  // The value of token `i`, and a key that is soon to be scored.
  HWY_INLINE void fetch(std::size_t i, std::size_t size) const {
    const std::int16_t* value = values + offsets[i];
    const std::int16_t* key = keys + offsets[i + kKeysAhead];
    for (std::size_t c = 0; c < size; c += kCacheLine / sizeof *values) {
      __builtin_prefetch(value + c);
      __builtin_prefetch(key + c);
    }
  }

  HWY_INLINE void read_scales(const std::int16_t* vectors, float* scales) const {
    for (std::size_t i = 0; i < count; i += kKeys) {
      OMMAT_UNROLL for (std::size_t k = i; k < i + kKeys; ++k) scales[k] = scale_of(vectors + offsets[k]);
    }
  }

  // Calls `body(v, vector v, vector v + 1)` over kVectors vectors of the values of tokens `i` and `i + 1`, from channel
  // `c` on. A lane holds a channel of both, in the order of place_of.
  template <std::size_t kVectors, typename Body>
  HWY_INLINE void pair_values(std::size_t i, std::size_t c, const Body& body) const {
    const std::int16_t* const tokens[2] = {values + c + offsets[i], values + c + offsets[i + 1]};
    const std::int16_t* const next[2] = {keys + c + offsets[count + i], keys + c + offsets[count + i + 1]};
    OMMAT_UNROLL for (std::size_t at = 0; at < kVectors * kLanes; at += kCacheLine / sizeof *keys) {
      __builtin_prefetch(next[0] + at, 0, 2);
      __builtin_prefetch(next[1] + at, 0, 2);
    }
    OMMAT_UNROLL for (std::size_t v = 0; v < kVectors; v += 2) {
      const ShortVector even = hn::LoadU(ds, tokens[0] + v * kLanes);
      const ShortVector odd = hn::LoadU(ds, tokens[1] + v * kLanes);
      body(v, hn::InterleaveLower(ds, even, odd), hn::InterleaveUpper(ds, even, odd));
    }
  }

  const std::int16_t* keys;
  const std::int16_t* values;
  std::size_t first;
  std::size_t length;
  std::size_t count;                      // with the padding
  std::size_t offsets[2 * kBlockTokens];  // of this block and the next
  float key_scales[kBlockTokens];
  float value_scales[kBlockTokens];
};

// Where pair_values puts a channel. Interleaving works within each 128 bits, so runs of four stay together.
constexpr std::size_t place_of(std::size_t channel) {
  const std::size_t c = channel % kPanelColumns;
  return channel - c + c / 4 % 2 * kLanes + c / 8 * 4 + c % 4;
}

HWY_INLINE void copy_four(const float* from, float* to) {
  const hn::FixedTag<float, 4> four;
  hn::StoreU(hn::LoadU(four, from), four, to);
}

// Returns the factor from its scores to powers of two.
inline float quantise_query(const float* query, std::size_t size, std::int16_t* to) {
  const float scale = std::max(l2_norm(query, size) * (1 / kInputNorm), kLeastScale);
  quantise(query, size, scale, to, round_up(size, kPanelColumns));
  return scale * kLog2E / std::sqrt(static_cast<float>(size));
}

// Each lane's softmax so far, relative to its highest score.
struct OnlineSoftmax {
  FloatVector factor;
  FloatVector peak;
  FloatVector total;
  FloatVector old_share;  // of what was summed before the last block
  FloatVector new_share;  // of that block's sums

  HWY_INLINE void start(FloatVector query_factors) {
    factor = query_factors;
    peak = hn::Set(df, std::numeric_limits<float>::lowest());
    total = hn::Zero(df);
  }

  // Turns `count` vectors of scores into weights times their values' scales. Returns the factor that they are to be
  // quantised with. `Lanes` says what lies side by side.
  template <typename Lanes>
  HWY_INLINE FloatVector add_block(const Lanes& lanes, float* scores, std::size_t count) {
    const FloatVector lowest = hn::Set(df, std::numeric_limits<float>::lowest());
    const std::size_t whole = std::min(count, lanes.fully_visible()) / 2 * 2;
    const auto at = [&](std::size_t i) { return scores + i * kLanes; };
    FloatVector peaks[2] = {lowest, lowest};
    for (std::size_t i = 0; i < whole; i += 2) {
      peaks[0] = hn::Max(peaks[0], load(at(i)));
      peaks[1] = hn::Max(peaks[1], load(at(i + 1)));
    }
    for (std::size_t i = whole; i < count; ++i) {
      peaks[0] = hn::Max(peaks[0], hn::IfThenElse(lanes.is_visible(i), load(at(i)), lowest));
    }
    const FloatVector block_peak = Lanes::highest(hn::Max(peaks[0], peaks[1]));

    constexpr float kWhole = 0x1p22F;
    const FloatVector own_factor = factor;
    const FloatVector rounder = hn::Set(df, kRounder);
    IntVector block_total = hn::Zero(di);
    FloatVector heaviest = hn::Zero(df);
    const auto weight_at = [&](std::size_t i) HWY_ATTR {
      return power_of_two<Accuracy::rough>(hn::Mul(hn::Sub(load(at(i)), block_peak), own_factor));
    };
    const auto keep = [&](std::size_t i, FloatVector weight) HWY_ATTR {
      const IntVector quantised = hn::BitCast(di, hn::MulAdd(weight, hn::Set(df, kWhole), rounder));
      block_total = hn::Add(block_total, hn::Sub(quantised, hn::BitCast(di, rounder)));
      const FloatVector scaled = hn::Mul(weight, lanes.value_scales(i));
      heaviest = hn::Max(heaviest, scaled);
      store(scaled, at(i));
    };
    for (std::size_t i = 0; i < whole; ++i) keep(i, weight_at(i));
    for (std::size_t i = whole; i < count; ++i) keep(i, hn::IfThenElseZero(lanes.is_visible(i), weight_at(i)));

    const FloatVector step =
        hn::MulAdd(Lanes::highest(heaviest), hn::Set(df, 1 / kPageWeightPeak), hn::Set(df, kLeastScale));
    const FloatVector highest = hn::Max(peak, block_peak);
    const FloatVector share = power_of_two<Accuracy::full>(hn::Mul(hn::Sub(block_peak, highest), factor));
    old_share = power_of_two<Accuracy::full>(hn::Mul(hn::Sub(peak, highest), factor));
    new_share = hn::Mul(share, step);
    total = hn::MulAdd(as_floats(Lanes::sum(block_total)), hn::Mul(share, hn::Set(df, 1 / kWhole)),
                       hn::Mul(total, old_share));
    peak = highest;
    return hn::Div(hn::Set(df, 1), step);
  }

  [[nodiscard]] HWY_INLINE FloatVector inverse_total() const { return hn::Div(hn::Set(df, 1), total); }

  HWY_INLINE void merge(IntVector added, float* sums) const {
    store(hn::MulAdd(as_floats(added), new_share, hn::Mul(load(sums), old_share)), sums);
  }
};

template <typename Dot, std::size_t kCount>
class DecodeAttention {
 public:
  explicit DecodeAttention(const QuantisedHead& head) : head_(head) {}

  void run(std::span<const Query> queries, Scratch& scratch) {
    const Matrix work = scratch.matrix(kCount, 2 * depth_);
    const Matrix sums = work.col_range(0, depth_);
    const Matrix quantised = work.col_range(depth_, depth_);
    for (std::size_t q = 0; q < kCount; ++q) {
      const float factor =
          quantise_query(queries[q].values, head_.size, reinterpret_cast<std::int16_t*>(quantised.row(q)));
      softmax_[q].start(hn::Set(df, factor));
      std::fill_n(sums.row(q), depth_, 0.0F);
    }
    for (std::size_t first = 0; first < head_.context.size();) {
      TokenBlock block(head_, first, kLanes);
      first += block.length;
      depth_ == kCommonSize ? score<kCommonSize>(block, quantised) : score<0>(block, quantised);
      block.read_scales(block.keys, block.key_scales);
      block.read_scales(block.values, block.value_scales);
      for (std::size_t q = 0; q < kCount; ++q) softmax(block, q, queries[q]);
      std::size_t c = 0;
      for (; c + 4 * kLanes <= depth_; c += 4 * kLanes) mix<4>(block, c, sums);
      if (c < depth_) mix<2>(block, c, sums);
    }
    for (std::size_t q = 0; q < kCount; ++q) {
      float* own = sums.row(q);
      const FloatVector inverse = softmax_[q].inverse_total();
      for (std::size_t c = 0; c < depth_; c += kLanes) store(hn::Mul(load(own + c), inverse), own + c);
      float* in_order = quantised.row(q);
      for (std::size_t c = 0; c < depth_; c += kPanelColumns) {
        OMMAT_UNROLL for (std::size_t i = 0; i < kPanelColumns; i += 4)
            copy_four(own + c + place_of(i), in_order + c + i);
      }
      std::copy_n(in_order, head_.size, queries[q].out);
    }
  }

 private:
  struct TokenLanes {
    const float* scales;
    std::size_t hidden;
    std::size_t visible;

    [[nodiscard]] std::size_t fully_visible() const { return hidden == 0 ? visible / kLanes : 0; }
    [[nodiscard]] HWY_INLINE auto is_visible(std::size_t i) const {
      return hn::AndNot(hn::FirstN(df, overlap(i * kLanes, kLanes, hidden)),
                        hn::FirstN(df, overlap(i * kLanes, kLanes, visible)));
    }
    [[nodiscard]] HWY_INLINE FloatVector value_scales(std::size_t i) const { return load(scales + i * kLanes); }
    static HWY_INLINE FloatVector highest(FloatVector x) { return hn::MaxOfLanes(df, x); }
    static HWY_INLINE IntVector sum(IntVector x) { return hn::SumOfLanes(di, x); }
  };

  // kDepth is depth_, or 0 for any. A vector may reach into the next page, where it is multiplied by the query's
  // padding zeros.
  template <std::size_t kDepth>
  HWY_NOINLINE void score(const TokenBlock& block, ConstMatrix queries) {
    const hn::FixedTag<float, kKeys> four;
    const std::size_t depth = kDepth != 0 ? kDepth : depth_;
    for (std::size_t first = 0; first < block.count; first += kKeys) {
      IntVector sums[kCount][kKeys];
      OMMAT_UNROLL for (std::size_t k = 0; k < kKeys; ++k) {
        block.fetch(first + k, depth);
        OMMAT_UNROLL for (std::size_t q = 0; q < kCount; ++q) sums[q][k] = hn::Zero(di);
      }
      for (std::size_t c = 0; c < depth; c += kPanelColumns) {
        OMMAT_UNROLL for (std::size_t k = 0; k < kKeys; ++k) {
          const ShortVector key = hn::LoadU(ds, block.keys + block.offsets[first + k] + c);
          OMMAT_UNROLL for (std::size_t q = 0; q < kCount; ++q) {
            sums[q][k] = Dot::add_pairs(hn::BitCast(ds, load(queries.row(q) + c / 2)), key, sums[q][k]);
          }
        }
      }
      OMMAT_UNROLL for (std::size_t q = 0; q < kCount; ++q) {
        hn::StoreU(hn::ConvertTo(four, add_lanes(sums[q])), four, &scores_[q][first]);
      }
    }
  }

  HWY_INLINE void softmax(const TokenBlock& block, std::size_t q, const Query& query) {
    for (std::size_t i = 0; i < block.count; i += kLanes) {
      store(hn::Mul(load(&scores_[q][i]), load(block.key_scales + i)), &scores_[q][i]);
    }
    const TokenLanes lanes{block.value_scales, block.before(query.hidden), block.before(query.visible)};
    const FloatVector factor = softmax_[q].add_block(lanes, scores_[q], block.count / kLanes);
    const hn::Rebind<std::uint16_t, Ints> halves;
    for (std::size_t i = 0; i < block.count; i += kLanes) {
      const FloatVector quantised = hn::MulAdd(load(&scores_[q][i]), factor, hn::Set(df, kRounder));
      hn::StoreU(hn::TruncateTo(halves, hn::BitCast(hn::RebindToUnsigned<Ints>(), quantised)), halves, &weights_[q][i]);
    }
  }

  template <std::size_t kVectors>
  HWY_NOINLINE void mix(const TokenBlock& block, std::size_t c, Matrix sums) const {
    IntVector added[kCount][kVectors];
    OMMAT_UNROLL for (std::size_t j = 0; j < kCount * kVectors; ++j) added[j / kVectors][j % kVectors] = hn::Zero(di);
    for (std::size_t i = 0; i < block.count; i += 2) {
      block.pair_values<kVectors>(
          i, c, [&](std::size_t v, ShortVector left, ShortVector right) HWY_ATTR __attribute__((always_inline)) {
            OMMAT_UNROLL for (std::size_t q = 0; q < kCount; ++q) {
              const ShortVector weights = broadcast(ds, reinterpret_cast<const std::byte*>(&weights_[q][i]));
              added[q][v] = Dot::add_pairs(weights, left, added[q][v]);
              added[q][v + 1] = Dot::add_pairs(weights, right, added[q][v + 1]);
            }
          });
    }
    OMMAT_UNROLL for (std::size_t j = 0; j < kCount * kVectors; ++j) {
      const std::size_t q = j / kVectors;
      softmax_[q].merge(added[q][j % kVectors], sums.row(q) + c + j % kVectors * kLanes);
    }
  }

  OnlineSoftmax softmax_[kCount];
  alignas(kCacheLine) float scores_[kCount][kBlockTokens];
  alignas(kCacheLine) std::uint16_t weights_[kCount][kBlockTokens];
  const QuantisedHead head_;
  const std::size_t depth_ = round_up(head_.size, kPanelColumns);
};

// Up to a panel of queries. Keys are multiplied where they lie, and no sum or peak has to cross lanes.
template <typename Dot>
class PrefillAttention {
 public:
  explicit PrefillAttention(const QuantisedHead& head) : head_(head) {}

  void run(std::span<const Query> queries, Scratch& scratch) {
    const Matrix work = scratch.matrix(depth_ + depth_ / 2 + divide_up(depth_, kPanelColumns), kPanelColumns);
    const Matrix sums = work.row_range(0, depth_);
    auto* panel = reinterpret_cast<std::byte*>(work.row(depth_));
    auto* quantised = reinterpret_cast<std::int16_t*>(work.row(depth_ + depth_ / 2));
    for (const Query& query : queries) {
      for (std::size_t c = 0; c < head_.size; c += kCacheLine / sizeof(float)) __builtin_prefetch(query.values + c);
    }
    float factors[kPanelColumns];
    for (std::size_t q = 0; q < kPanelColumns; ++q) {
      const Query& query = queries[std::min(q, queries.size() - 1)];
      factors[q] = quantise_query(query.values, head_.size, quantised);
      scatter_column<4>(quantised, depth_ / 2, panel, q);
      hidden_[q] = static_cast<std::int32_t>(query.hidden);
      visible_[q] = static_cast<std::int32_t>(query.visible);
    }
    for (std::size_t half = 0; half < 2; ++half) softmax_[half].start(load(factors + half * kLanes));
    std::fill_n(sums.data, depth_ * kPanelColumns, 0.0F);

    const auto hidden_from_any = static_cast<std::size_t>(std::ranges::max(hidden_));
    const auto visible_to_all = static_cast<std::size_t>(std::ranges::min(visible_));
    for (std::size_t first = 0; first < head_.context.size();) {
      TokenBlock block(head_, first, 8);
      first += block.length;
      const std::size_t unmasked = block.first < hidden_from_any ? 0 : block.before(visible_to_all);
      block.read_scales(block.keys, block.key_scales);
      score(block, panel);
      block.read_scales(block.values, block.value_scales);
      for (std::size_t half = 0; half < 2; ++half) softmax(block, half, unmasked);
      for (std::size_t c = 0; c < depth_; c += kPanelColumns) mix(block, c, sums);
    }

    for (std::size_t c = 0; c < head_.size; c += 4) {
      float runs[kPanelColumns][4];
      for (std::size_t half = 0; half < 2; ++half) {
        const auto mean = [&](std::size_t i) HWY_ATTR {
          return hn::Mul(load(sums.row(place_of(c) + i) + half * kLanes), softmax_[half].inverse_total());
        };
        hn::StoreInterleaved4(mean(0), mean(1), mean(2), mean(3), df, runs[half * kLanes]);
      }
      const std::size_t left = head_.size - c;
      for (std::size_t q = 0; q < queries.size(); ++q) {
        left >= 4 ? copy_four(runs[q], queries[q].out + c) : void(std::copy_n(runs[q], left, queries[q].out + c));
      }
    }
  }

 private:
  static constexpr std::size_t kRows = kLanes == 16 ? 8 : 4;  // of a tile: tokens when scoring, channels when mixing

  struct QueryLanes {
    IntVector hidden;
    IntVector visible;
    const float* scales;
    std::size_t visible_to_all;

    [[nodiscard]] std::size_t fully_visible() const { return visible_to_all; }
    [[nodiscard]] HWY_INLINE auto is_visible(std::size_t i) const {
      const IntVector token = hn::Set(di, static_cast<std::int32_t>(i));
      return hn::RebindMask(df, hn::AndNot(hn::Gt(hidden, token), hn::Gt(visible, token)));
    }
    [[nodiscard]] HWY_INLINE FloatVector value_scales(std::size_t i) const { return hn::Set(df, scales[i]); }
    static HWY_INLINE FloatVector highest(FloatVector x) { return x; }
    static HWY_INLINE IntVector sum(IntVector x) { return x; }
  };

  // `lane_at(row, step)` is the address of two integers. Four divides `steps`.
  template <typename LaneAt>
  static HWY_INLINE TileSums<IntVector, kRows> product(const std::byte* panel, std::size_t steps,
                                                       const LaneAt& lane_at) {
    TileSums<IntVector, kRows> sums;
    HWY_UNROLL(1)
    for (std::size_t first = 0; first < steps; first += 4) {
      OMMAT_UNROLL for (std::size_t step = 0; step < 4; ++step, panel += 4 * kPanelColumns) {
        const ShortVector columns[2] = {load_as(ds, panel), load_as(ds, panel + 4 * kLanes)};
        OMMAT_UNROLL for (std::size_t i = 0; i < 2 * kRows; ++i) {
          const ShortVector x = broadcast(ds, reinterpret_cast<const std::byte*>(lane_at(i / 2, first + step)));
          sums.at[i / 2][i % 2] = Dot::add_pairs(x, columns[i % 2], sums.at[i / 2][i % 2]);
        }
      }
    }
    return sums;
  }

  HWY_NOINLINE void score(const TokenBlock& block, const std::byte* queries) {
    const std::size_t size = round_up(head_.size, 8);
    for (std::size_t first = 0; first < block.count; first += kRows) {
      OMMAT_UNROLL for (std::size_t r = 0; r < kRows; ++r) block.fetch(first + r, size);
      const auto sums = product(queries, size / 2, [&](std::size_t r, std::size_t step) {
        return block.keys + block.offsets[first + r] + 2 * step;
      });
      OMMAT_UNROLL for (std::size_t i = 0; i < 2 * kRows; ++i) {
        const FloatVector scale = hn::Set(df, block.key_scales[first + i / 2]);
        store(hn::Mul(as_floats(sums.at[i / 2][i % 2]), scale), scores_[i % 2][first + i / 2]);
      }
    }
  }

  HWY_NOINLINE void softmax(const TokenBlock& block, std::size_t half, std::size_t unmasked) {
    const auto before = [&](const std::int32_t* ends) HWY_ATTR {
      const IntVector from_first =
          hn::Sub(hn::LoadU(di, ends + half * kLanes), hn::Set(di, static_cast<std::int32_t>(block.first)));
      return hn::Min(from_first, hn::Set(di, static_cast<std::int32_t>(block.length)));
    };
    const QueryLanes lanes{before(hidden_), before(visible_), block.value_scales, unmasked};
    const FloatVector factor = softmax_[half].add_block(lanes, &scores_[half][0][0], block.count);
    for (std::size_t i = 0; i < block.count; i += 2) {
      const IntVector pairs =
          pack_lanes<ShortLanes<Dot>>(factor, [&](std::size_t j) HWY_ATTR { return load(scores_[half][i + j]); });
      hn::Store(pairs, di, &weights_[i / 2][half * kLanes]);
    }
  }

  HWY_NOINLINE void mix(const TokenBlock& block, std::size_t c, Matrix sums) const {
    alignas(kCacheLine) std::int32_t values[kBlockTokens / 2][kPanelColumns];
    for (std::size_t i = 0; i < block.count; i += 2) {
      block.pair_values<2>(
          i, c, [&](std::size_t, ShortVector left, ShortVector right) HWY_ATTR __attribute__((always_inline)) {
            hn::Store(hn::BitCast(di, left), di, &values[i / 2][0]);
            hn::Store(hn::BitCast(di, right), di, &values[i / 2][kLanes]);
          });
    }
    for (std::size_t first = 0; first < kPanelColumns; first += kRows) {
      const auto added = product(reinterpret_cast<const std::byte*>(weights_), block.count / 2,
                                 [&](std::size_t r, std::size_t step) { return &values[step][first + r]; });
      float* to = sums.row(c + first);
      OMMAT_UNROLL for (std::size_t i = 0; i < 2 * kRows; ++i) {
        softmax_[i % 2].merge(added.at[i / 2][i % 2], to + i * kLanes);
      }
    }
  }

  OnlineSoftmax softmax_[2];
  alignas(kCacheLine) float scores_[2][kBlockTokens][kLanes];
  alignas(kCacheLine) std::int32_t weights_[kBlockTokens / 2][kPanelColumns];
  std::int32_t hidden_[kPanelColumns];
  std::int32_t visible_[kPanelColumns];
  const QuantisedHead head_;
  const std::size_t depth_ = round_up(head_.size, kPanelColumns);
};

}  // namespace ommat::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
