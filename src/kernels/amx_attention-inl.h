// The encoder's attention on AMX, in bfloat16, which needs no scales and is twice as fast as split 16-bit integers.
//
// A softmax may subtract any number from its scores, and floats have room for a wide choice. So this first tries zero,
// which spares the search for each block's peak and the rescaling of the sums. Where a total shows that the scores were
// too far from zero, it finds the peaks and starts again.
#if defined(OMMAT_AMX_ATTENTION_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef OMMAT_AMX_ATTENTION_INL_H
#undef OMMAT_AMX_ATTENTION_INL_H
#else
#define OMMAT_AMX_ATTENTION_INL_H
#endif

#include <limits>

#include "kernels/amx-inl.h"
#include "kernels/formats-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ommat::HWY_NAMESPACE {

// Rounds two vectors to bfloat16, and lays them side by side in each lane.
HWY_INLINE IntVector bfloat16_pairs(FloatVector first, FloatVector second) {
  const hn::RebindToUnsigned<Ints> bits;
  const auto rounded = [&](FloatVector x) HWY_ATTR { return hn::Add(hn::BitCast(bits, x), hn::Set(bits, 0x8000)); };
  return hn::BitCast(di, hn::OrAnd(hn::ShiftRight<16>(rounded(first)), rounded(second), hn::Set(bits, 0xFFFF'0000)));
}

HWY_INLINE void transpose(IntVector (&square)[kLanes]) {
  OMMAT_UNROLL for (std::size_t round = 1; round < kLanes; round *= 2) {
    IntVector mixed[kLanes];
    OMMAT_UNROLL for (std::size_t i = 0; i < kLanes / 2; ++i) {
      mixed[2 * i] = hn::InterleaveWholeLower(di, square[i], square[i + kLanes / 2]);
      mixed[2 * i + 1] = hn::InterleaveWholeUpper(di, square[i], square[i + kLanes / 2]);
    }
    OMMAT_UNROLL for (std::size_t i = 0; i < kLanes; ++i) square[i] = mixed[i];
  }
}

class AmxAttention {
 public:
  AmxAttention(ConstMatrix qkv, std::size_t heads, Matrix out)
      : queries_(qkv.col_range(0, out.cols)),
        keys_(qkv.col_range(qkv.cols / 3, out.cols)),
        values_(qkv.col_range(2 * (qkv.cols / 3), out.cols)),
        out_(out),
        heads_(heads),
        size_(out.cols / heads) {}

  void run(Compute& compute) {
    memory_ = compute.shared().get<std::byte>(2 * heads_ * part_bytes());
    compute.for_each(padded_keys_ / kStep, [&](std::size_t task, Scratch&) HWY_ATTR {
      for (std::size_t key = task * kStep; key < (task + 1) * kStep; key += kPanelColumns) pack(key);
    });
    const std::size_t runs = divide_up(out_.rows, kRowsPerTask);
    compute.for_each(heads_ * runs, [&](std::size_t task, Scratch& scratch) HWY_ATTR {
      const std::size_t first = task % runs * kRowsPerTask;
      with_amx(compute.kernels(), [&](auto& amx) HWY_ATTR {
        for (std::size_t row = first; row < std::min(out_.rows, first + kRowsPerTask); row += kRows) {
          attend(amx, task / runs, row, scratch);
        }
      });
    });
  }

 private:
  static constexpr std::size_t kRows = 2 * kAmxRows;
  static constexpr std::size_t kRowsPerTask = 4 * kRows;
  static constexpr std::size_t kStep = kAmxRowBytes / 2;  // the channels or keys in a row of a left tile
  static constexpr std::size_t kBlockKeys = 256;          // whose weights stay in the first-level cache

  // Scores are counted in 128ths of a power of two, as the bits of a bfloat16 are.
  static constexpr float kStepsPerPower = 128;
  // With a total in this range, no weight that counts has underflowed, and no sum of values overflows.
  static constexpr bool is_in_range(float total) { return total >= 0x1p-80F && total <= 0x1p80F; }

  // kRows queries of one head.
  struct Block {
    std::size_t head;
    std::size_t first_row;
    std::byte* queries;
    BlockSums<float>* sums;  // for each panel of channels
    float subtracted[kRows];
    alignas(kCacheLine) float totals[kRows][kLanes];
  };

  // A head's keys lie in panels of keys, and its values in panels of channels.
  [[nodiscard]] std::size_t part_bytes() const { return 2 * padded_keys_ * depth_; }
  [[nodiscard]] std::byte* key_panel(std::size_t head, std::size_t key) const {
    return memory_ + 2 * head * part_bytes() + 2 * key * depth_;
  }
  [[nodiscard]] std::byte* value_panel(std::size_t head, std::size_t channel, std::size_t key) const {
    return memory_ + (2 * head + 1) * part_bytes() + 2 * (channel * padded_keys_ + key * kPanelColumns);
  }

  // Where a row's pairs from value `i` on lie in a rows_operand.
  static std::int32_t* pairs_at(std::byte* tiles, std::size_t row, std::size_t i) {
    return reinterpret_cast<std::int32_t*>(tiles + i / kStep * 2 * kLeftTileBytes + row * kAmxRowBytes + i % kStep * 2);
  }

  // Zero beyond the last row and the head's last channel.
  [[nodiscard]] HWY_INLINE FloatVector read(ConstMatrix x, std::size_t head, std::size_t row,
                                            std::size_t channel) const {
    if (row >= x.rows || channel >= size_) return hn::Zero(df);
    return load(x.row(row) + head * size_ + channel, size_ - channel);
  }

  // A panel of keys and their values, for every head. A pair's channels lie a vector apart.
  HWY_NOINLINE void pack(std::size_t first) const {
    for (std::size_t key = first; key < first + kPanelColumns; key += kLanes) {
      for (std::size_t head = 0; head < heads_; ++head) {
        for (std::size_t c = 0; c < depth_; c += kPanelColumns) {
          IntVector square[kLanes];
          OMMAT_UNROLL for (std::size_t i = 0; i < kLanes; ++i) {
            square[i] = bfloat16_pairs(read(keys_, head, key + i, c), read(keys_, head, key + i, c + kLanes));
          }
          transpose(square);
          auto* to = reinterpret_cast<std::int32_t*>(key_panel(head, first)) + c / 2 * kPanelColumns + key - first;
          OMMAT_UNROLL for (std::size_t i = 0; i < kLanes; ++i) hn::Store(square[i], di, to + i * kPanelColumns);
        }
      }
    }
    std::int16_t order[kPanelColumns];  // as weights_of leaves them
    hn::StoreU(hn::ReorderDemote2To(ds, hn::Iota(di, 0), hn::Iota(di, kLanes)), ds, order);
    for (std::size_t i = 0; i < kLanes; ++i) {
      for (std::size_t head = 0; head < heads_; ++head) {
        for (std::size_t c = 0; c < depth_; c += kLanes) {
          const std::size_t within = c % kPanelColumns;
          hn::Store(bfloat16_pairs(read(values_, head, first + order[2 * i], c),
                                   read(values_, head, first + order[2 * i + 1], c)),
                    di,
                    reinterpret_cast<std::int32_t*>(value_panel(head, c - within, first)) + i * kPanelColumns + within);
        }
      }
    }
  }

  // Calls `body(key, row, scores)` with each query's scores for each panel of keys, while the next are multiplied.
  template <typename Multiplier, typename Body>
  HWY_INLINE void for_each_score(Multiplier& multiplier, const Block& block, std::size_t first, std::size_t end,
                                 const Body& body) const {
    BlockSums<float> scores[2];
    const std::size_t steps = depth_ / kStep;
    const std::size_t slice = divide_up(kRows, steps);
    const auto use = [&](std::size_t key, std::size_t first_row, std::size_t end_row) HWY_ATTR
        __attribute__((always_inline)) {
          BlockSums<float>& own = scores[key / kPanelColumns % 2];
          for (std::size_t r = first_row; key + kPanelColumns > out_.rows && r < end_row; ++r) {
            std::fill(own.at[r] + overlap(key, kPanelColumns, out_.rows), std::end(own.at[r]),
                      -std::numeric_limits<float>::infinity());
          }
          for (std::size_t r = first_row; r < end_row; ++r) body(key, r, own.at[r]);
        };
    for (std::size_t key = first; key < end; key += kPanelColumns) {
      multiplier.multiply(rows_operand(block.queries, Caching::kept),
                          panel_operand(key_panel(block.head, key), Caching::streamed), steps, Start::from_zero,
                          scores[key / kPanelColumns % 2],
                          [&](std::size_t step) HWY_ATTR __attribute__((always_inline)) {
                            if (key > first)
                              use(key - kPanelColumns, step * slice, std::min(kRows, (step + 1) * slice));
                          });
    }
    multiplier.flush();
    use(end - kPanelColumns, 0, kRows);
  }

  template <typename Unit>
  HWY_NOINLINE void subtract_peaks(Unit& amx, Block& block) const {
    std::ranges::fill(block.subtracted, std::numeric_limits<float>::lowest());
    BlockMultiplier<AmxType::bfloat16, AmxType::bfloat16, Unit> multiplier(amx);
    for_each_score(multiplier, block, 0, padded_keys_, [&](std::size_t, std::size_t r, const float* scores) HWY_ATTR {
      block.subtracted[r] =
          std::max(block.subtracted[r], hn::ReduceMax(df, hn::Max(load(scores), load(scores + kLanes))));
    });
  }

  // Two to the power of each score, as bfloat16, within 1%. Beside AMX, a core does half as many operations on floats
  // as on integers, so a score is rounded straight to a weight's bits, and a parabola then bends its fraction.
  static HWY_INLINE ShortVector weights_of(const float* scores, FloatVector offset) {
    const auto bits_of = [&](const float* from) HWY_ATTR __attribute__((always_inline)) {
      const FloatVector rounded = hn::Max(hn::Set(df, kRounder + kStepsPerPower), hn::Add(load(from), offset));
      return hn::Sub(hn::BitCast(di, rounded), hn::BitCast(di, hn::Set(df, kRounder)));
    };
    const ShortVector bits = hn::ReorderDemote2To(ds, bits_of(scores), bits_of(scores + kLanes));
    const ShortVector mask = hn::Set(ds, 127);
    const ShortVector parabola = hn::Mul(hn::And(bits, mask), hn::AndNot(bits, mask));
    return hn::Sub(bits, hn::MulFixedPoint15(parabola, hn::Set(ds, 87)));  // the depth of least error
  }

  // A panel's channels of one row of the output, and of the next block's queries.
  HWY_INLINE void prefetch(const Block& block, std::size_t r, std::size_t channel) const {
    if (r >= kRows) return;
    for (const std::size_t column : {block.head * size_ + channel, block.head * size_ + channel + kLanes}) {
      __builtin_prefetch(out_.row(std::min(block.first_row + r, out_.rows - 1)) + column, 0, 2);
      __builtin_prefetch(queries_.row(std::min(block.first_row + kRows + r, out_.rows - 1)) + column, 0, 2);
    }
  }

  template <typename Unit>
  HWY_NOINLINE void sum_values(Unit& amx, Block& block) const {
    BlockMultiplier<AmxType::bfloat16, AmxType::bfloat16, Unit> multiplier(amx);
    alignas(kCacheLine) std::byte weights[2 * kRows * kBlockKeys];
    float offsets[kRows];
    for (std::size_t r = 0; r < kRows; ++r) offsets[r] = kRounder + 127 * kStepsPerPower - block.subtracted[r];
    std::memset(block.totals, 0, sizeof block.totals);
    for (std::size_t first = 0; first < padded_keys_; first += kBlockKeys) {
      const std::size_t count = overlap(first, kBlockKeys, padded_keys_);
      for_each_score(multiplier, block, first, first + count,
                     [&](std::size_t key, std::size_t r, const float* scores) HWY_ATTR __attribute__((always_inline)) {
                       const ShortVector own = weights_of(scores, hn::Set(df, offsets[r]));
                       hn::Store(hn::BitCast(di, own), di, pairs_at(weights, r, key - first));
                       const FloatVector pairs = hn::Add(hn::BitCast(df, hn::InterleaveLower(ds, hn::Zero(ds), own)),
                                                         hn::BitCast(df, hn::InterleaveUpper(ds, hn::Zero(ds), own)));
                       store(hn::Add(load(block.totals[r]), pairs), block.totals[r]);
                     });
      for (std::size_t c = 0; c < size_; c += kPanelColumns) {
        multiplier.multiply(rows_operand(weights, Caching::kept),
                            panel_operand(value_panel(block.head, c, first), Caching::streamed), count / kStep,
                            first == 0 ? Start::from_zero : Start::from_sums, block.sums[c / kPanelColumns],
                            [&](std::size_t step) HWY_ATTR { prefetch(block, first / kStep + step, c); });
      }
    }
    multiplier.flush();
  }

  template <typename Unit>
  HWY_NOINLINE void attend(Unit& amx, std::size_t head, std::size_t first, Scratch& scratch) const {
    const std::size_t query_bytes = 2 * kRows * depth_;
    auto* work = scratch.get<std::byte>(query_bytes + depth_ / kPanelColumns * sizeof(BlockSums<float>));
    Block block{head, first, work, reinterpret_cast<BlockSums<float>*>(work + query_bytes)};
    const FloatVector factor = hn::Set(df, kStepsPerPower * kLog2E / std::sqrt(static_cast<float>(size_)));
    for (std::size_t r = 0; r < kRows; ++r) {
      for (std::size_t c = 0; c < depth_; c += kPanelColumns) {
        const auto scaled = [&](std::size_t at)
                                HWY_ATTR { return hn::Mul(read(queries_, head, first + r, at), factor); };
        hn::Store(bfloat16_pairs(scaled(c), scaled(c + kLanes)), di, pairs_at(block.queries, r, c));
      }
    }

    const auto total_of = [&](std::size_t r) HWY_ATTR { return hn::ReduceSum(df, load(block.totals[r])); };
    const std::size_t rows = overlap(first, kRows, out_.rows);
    std::ranges::fill(block.subtracted, 0.0F);
    sum_values(amx, block);
    for (std::size_t r = 0; r < rows; ++r) {
      if (is_in_range(total_of(r))) continue;
      subtract_peaks(amx, block);
      sum_values(amx, block);
      break;
    }

    for (std::size_t r = 0; r < rows; ++r) {
      // A total that is still out of range comes from scores that are no numbers, which must not go unnoticed.
      const FloatVector inverse = hn::Set(df, is_in_range(total_of(r)) ? 1 / total_of(r) : NAN);
      for_each_vector(size_, [&](std::size_t c, std::size_t count) HWY_ATTR {
        const FloatVector sum = load(&block.sums[c / kPanelColumns].at[r][c % kPanelColumns]);
        store(hn::Mul(sum, inverse), out_.row(first + r) + head * size_ + c, count);
      });
    }
  }

  const ConstMatrix queries_, keys_, values_;
  const Matrix out_;
  const std::size_t heads_;
  const std::size_t size_;
  const std::size_t depth_ = round_up(size_, kStep);
  const std::size_t padded_keys_ = round_up(out_.rows, kStep);
  std::byte* memory_ = nullptr;
};

}  // namespace ommat::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
