#include "kernels/attention.h"

#include <limits>
#include <span>
#include <type_traits>

#include "kernels/assert_shape.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/attention.cpp"
#include <hwy/foreach_target.h>

#include "kernels/amx_attention-inl.h"
#include "kernels/attention_numbers-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ommat::HWY_NAMESPACE {

inline constexpr std::size_t kRowsPerTask = 96;

// Each channel of a head's keys or values is kept as (x - middle) / step. The keys' middles cancel in the softmax, and
// their steps are folded into the queries, so a score needs only its query's scale.
struct ChannelRanges {
  float* middles;
  float* steps;
  float* inverse_steps;

  [[nodiscard]] HWY_INLINE FloatVector scaled(FloatVector x, std::size_t channel) const {
    return hn::Mul(hn::Sub(x, load(middles + channel)), load(inverse_steps + channel));
  }

  // With a `peak` of 0, nothing is scaled.
  void fit(ConstMatrix x, float peak) const {
    std::fill_n(middles, depth_of(x.cols), 0.0F);
    std::fill_n(steps, depth_of(x.cols), 1.0F);
    std::fill_n(inverse_steps, depth_of(x.cols), 1.0F);
    if (peak == 0) return;
    float* least = std::copy_n(x.row(0), x.cols, middles) - x.cols;
    float* most = std::copy_n(x.row(0), x.cols, steps) - x.cols;
    for (std::size_t r = 1; r < x.rows; ++r) {
      for_each_vector(x.cols, [&](std::size_t i, std::size_t count) HWY_ATTR {
        __builtin_prefetch(x.row(std::min(r + 16, x.rows - 1)) + i);
        store(hn::Min(load(least + i), load(x.row(r) + i, count)), least + i);
        store(hn::Max(load(most + i), load(x.row(r) + i, count)), most + i);
      });
    }
    for (std::size_t i = 0; i < x.cols; ++i) {
      const float middle = least[i] / 2 + most[i] / 2;
      steps[i] = std::max({(most[i] - middle) / peak, (middle - least[i]) / peak, kLeastScale});
      inverse_steps[i] = 1 / steps[i];
      middles[i] = middle;
    }
  }
};

// Flash attention: keys are taken in blocks, with an online softmax. So a block's keys, values and scores stay in the
// nearest caches however large the picture is.
template <typename Scoring, typename Mixing>
class FullAttention {
 public:
  FullAttention(ConstMatrix qkv, std::size_t heads, Matrix out)
      : qkv_(qkv), out_(out), heads_(heads), size_(out.cols / heads) {}

  void run(Compute& compute) {
    memory_ = compute.shared().get<std::byte>(heads_ * head_bytes());
    compute.for_each(2 * heads_, [&](std::size_t task, Scratch& scratch) HWY_ATTR {
      task % 2 == 0 ? pack_keys(task / 2, scratch) : pack_values(task / 2);
    });
    const std::size_t runs = divide_up(qkv_.rows, kRowsPerTask);
    compute.for_each(heads_ * runs, [&](std::size_t task, Scratch& scratch) HWY_ATTR {
      const std::size_t first = task % runs * kRowsPerTask;
      attend(task / runs, first, std::min(kRowsPerTask, qkv_.rows - first), scratch);
    });
  }

 private:
  using Score = Scoring::Value;
  static constexpr std::size_t kRows = kTileRows;
  static constexpr std::size_t kPaddedRows = round_up(kRows, kLanes);
  enum Part { queries, keys, values };

  // The online softmax of a tile of queries, relative to each one's highest score so far.
  struct Tile {
    float factors[kPaddedRows];  // from a score to a power of two
    float peaks[kPaddedRows];
    float totals[kRows][kLanes];
  };

  [[nodiscard]] ConstMatrix part_of(Part part, std::size_t head) const {
    return qkv_.col_range(part * (qkv_.cols / 3) + head * size_, size_);
  }

  // A head's memory holds six rows of ranges, its keys' panels and its values' panels.
  [[nodiscard]] std::size_t key_panel_bytes() const { return steps_ * kPanelColumns * 4; }
  [[nodiscard]] std::size_t value_panel_bytes() const { return padded_keys_ / Mixing::kPack * kPanelColumns * 4; }
  [[nodiscard]] std::size_t keys_bytes() const { return padded_keys_ / kPanelColumns * key_panel_bytes(); }
  [[nodiscard]] std::size_t head_bytes() const {
    return 6 * depth_ * sizeof(float) + keys_bytes() + divide_up(size_, kPanelColumns) * value_panel_bytes();
  }
  [[nodiscard]] ChannelRanges ranges_of(Part part, std::size_t head) const {
    float* first = reinterpret_cast<float*>(memory_ + head * head_bytes()) + (part == keys ? 0 : 3 * depth_);
    return {first, first + depth_, first + 2 * depth_};
  }
  [[nodiscard]] std::byte* panels_of(Part part, std::size_t head) const {
    return memory_ + head * head_bytes() + 6 * depth_ * sizeof(float) + (part == keys ? 0 : keys_bytes());
  }

  void quantise_row(const float* x, float scale, Score* to) const {
    if constexpr (std::is_same_v<Score, float>) {
      std::fill(std::copy_n(x, size_, to), to + depth_, 0.0F);
    } else {
      quantise(x, size_, scale, to, depth_);
    }
  }

  void pack_keys(std::size_t head, Scratch& scratch) const {
    const ConstMatrix all = part_of(keys, head);
    const ChannelRanges ranges = ranges_of(keys, head);
    ranges.fit(all, Scoring::kKeyPeak);
    auto* centred = scratch.get<float>(2 * depth_);
    auto* quantised = reinterpret_cast<Score*>(centred + depth_);
    for (std::size_t key = 0; key < all.rows; ++key) {
      const float* row = all.row(key);
      for_each_vector(size_, [&](std::size_t i, std::size_t count) HWY_ATTR {
        __builtin_prefetch(all.row(std::min(key + 16, all.rows - 1)) + i);
        store(ranges.scaled(load(row + i, count), i), centred + i);
      });
      quantise_row(centred, 1, quantised);
      if constexpr (sizeof(Score) == 1) {
        for (Score& value : std::span(quantised, depth_)) value = static_cast<Score>(value ^ Scoring::kKeyOffset);
      }
      scatter_column<4>(quantised, steps_, panels_of(keys, head) + key / kPanelColumns * key_panel_bytes(),
                        key % kPanelColumns);
    }
  }

  // A lane holds keys that lie a vector apart, as pack_lanes leaves their weights.
  void pack_values(std::size_t head) const {
    const ConstMatrix all = part_of(values, head);
    const ChannelRanges ranges = ranges_of(values, head);
    ranges.fit(all, Mixing::kValuePeak);
    std::byte* panels = panels_of(values, head);
    for (std::size_t step = 0; step < padded_keys_ / Mixing::kPack; ++step) {
      for (std::size_t c = 0; c < round_up(size_, kPanelColumns); c += kLanes) {
        const IntVector lanes = pack_lanes<Mixing>(hn::Set(df, 1), [&](std::size_t i) HWY_ATTR {
          const std::size_t key = (step / kLanes * Mixing::kPack + i) * kLanes + step % kLanes;
          if (key >= all.rows || c >= size_) return hn::Zero(df);
          __builtin_prefetch(all.row(std::min(key + Mixing::kPack * kLanes, all.rows - 1)) + c);
          return ranges.scaled(load(all.row(key) + c, size_ - c), c);
        });
        auto* panel = reinterpret_cast<std::int32_t*>(panels + c / kPanelColumns * value_panel_bytes());
        hn::StoreU(lanes, di, panel + step * kPanelColumns + c % kPanelColumns);
      }
    }
  }

  // Returns the factor from its scores to powers of two.
  float quantise_query(const float* query, const float* key_steps, float* scaled, Score* to) const {
    for_each_vector(size_, [&](std::size_t i, std::size_t count)
                               HWY_ATTR { store(hn::Mul(load(query + i, count), load(key_steps + i)), scaled + i); });
    const auto size = static_cast<float>(size_);
    const float peak = std::min(Scoring::kQueryPeak, 1e9F / (Scoring::kKeyPeak + 1) / size);  // no sum overflows
    const float scale = peak == 0 ? 1 : std::max(max_abs(scaled, size_) / peak, kLeastScale);
    quantise_row(scaled, scale, to);
    return scale * kLog2E / std::sqrt(size);
  }

  void attend(std::size_t head, std::size_t first, std::size_t rows, Scratch& scratch) const {
    const std::size_t tiles = divide_up(rows, kRows);
    const Matrix work = scratch.matrix(tiles * kRows, 2 * depth_ + kCacheLine / sizeof(float));
    const Matrix sums = work.col_range(0, depth_);
    const Matrix quantised = work.col_range(depth_, depth_);
    const ConstMatrix own = part_of(queries, head).row_range(first, rows);
    Tile state[kRowsPerTask / kRows] = {};
    for (std::size_t r = 0; r < work.rows; ++r) {
      for (std::size_t i = 0; i < size_; i += kLanes) __builtin_prefetch(own.row(std::min(r + 8, rows - 1)) + i);
      Tile& tile = state[r / kRows];
      tile.factors[r % kRows] = quantise_query(own.row(std::min(r, rows - 1)), ranges_of(keys, head).steps, sums.row(r),
                                               reinterpret_cast<Score*>(quantised.row(r)));
      tile.peaks[r % kRows] = std::numeric_limits<float>::lowest();
      std::fill_n(sums.row(r), depth_, 0.0F);
    }

    for (std::size_t key = 0; key < padded_keys_; key += kKeysPerBlock) {
      for (std::size_t t = 0; t < tiles; ++t) {
        add_block(head, key, quantised.row_range(t * kRows, kRows).col_range(0, steps_), state[t],
                  sums.row_range(t * kRows, kRows));
      }
    }

    const ChannelRanges ranges = ranges_of(values, head);
    for (std::size_t r = 0; r < rows; ++r) {
      const FloatVector total = hn::SumOfLanes(df, load(state[r / kRows].totals[r % kRows]));
      float* to = out_.row(first + r) + head * size_;
      for_each_vector(size_, [&](std::size_t i, std::size_t count) HWY_ATTR {
        const FloatVector mean = hn::Div(load(sums.row(r) + i), total);
        store(hn::MulAdd(mean, load(ranges.steps + i), load(ranges.middles + i)), to + i, count);
      });
    }
  }

  HWY_NOINLINE void add_block(std::size_t head, std::size_t first_key, ConstMatrix quantised, Tile& tile,
                              Matrix sums) const {
    constexpr std::size_t kStride = kKeysPerBlock + kCacheLine / sizeof(float);
    alignas(kCacheLine) float memory[kRows * kStride];
    const Matrix scores{memory, kRows, std::min(kKeysPerBlock, padded_keys_ - first_key), kStride};
    const std::byte* panel = panels_of(keys, head) + first_key / kPanelColumns * key_panel_bytes();
    for (std::size_t key = 0; key < scores.cols; key += kPanelColumns, panel += key_panel_bytes()) {
      multiply_lanes<Scoring, false>(quantised, panel, scores.col_range(key, kPanelColumns));
    }

    float peaks[kPaddedRows] = {};
    const std::size_t present = std::min(scores.cols, qkv_.rows - first_key);
    for (std::size_t r = 0; r < kRows; ++r) {
      float* row = scores.row(r);
      std::fill(row + present, row + scores.cols, -std::numeric_limits<float>::infinity());
      FloatVector highest = load(row);
      for (std::size_t key = 0; key < scores.cols; key += 4 * kLanes) {
        const auto two = [&](std::size_t at) HWY_ATTR { return hn::Max(load(row + at), load(row + at + kLanes)); };
        highest = hn::Max(highest, hn::Max(two(key), two(key + 2 * kLanes)));
      }
      peaks[r] = hn::ReduceMax(df, highest);
    }

    // The weights take the scores' place. They are relative to the block's own peak, so low scores keep their
    // precision.
    const Matrix weights = scores.col_range(0, scores.cols / Mixing::kPack);
    FloatVector totals[kRows];
    for (std::size_t r = 0; r < kRows; ++r) {
      const FloatVector peak = hn::Set(df, peaks[r]);
      const FloatVector factor = hn::Set(df, tile.factors[r]);
      auto total = hn::Zero(hn::DFromV<typename Mixing::Sums>());
      for (std::size_t lane = 0; lane < weights.cols; lane += kLanes) {
        const IntVector lanes = pack_lanes<Mixing>(hn::Set(df, Mixing::kWeightPeak), [&](std::size_t i) HWY_ATTR {
          const FloatVector score = load(scores.row(r) + lane * Mixing::kPack + i * kLanes);
          return power_of_two<Mixing::kAccuracy>(hn::Mul(hn::Sub(score, peak), factor));
        });
        store(hn::BitCast(df, lanes), weights.row(r) + lane);
        total = Mixing::add_values(lanes, total);
      }
      totals[r] = as_floats(total);
    }

    float old_share[kPaddedRows];
    float new_share[kPaddedRows];
    for (std::size_t r = 0; r < kRows; r += kLanes) {
      const FloatVector highest = hn::Max(load(tile.peaks + r), load(peaks + r));
      const auto share = [&](const float* peak) HWY_ATTR {
        return power_of_two<Accuracy::full>(hn::Mul(hn::Sub(load(peak + r), highest), load(tile.factors + r)));
      };
      store(share(tile.peaks), old_share + r);
      store(share(peaks), new_share + r);
      store(highest, tile.peaks + r);
    }
    const auto merge = [&](std::size_t r, FloatVector added, float* to) HWY_ATTR {
      store(hn::MulAdd(added, hn::Set(df, new_share[r]), hn::Mul(load(to), hn::Set(df, old_share[r]))), to);
    };
    for (std::size_t r = 0; r < kRows; ++r) merge(r, totals[r], tile.totals[r]);

    panel = panels_of(values, head) + first_key / Mixing::kPack * kPanelColumns * 4;
    for (std::size_t c = 0; c < size_; c += kPanelColumns, panel += value_panel_bytes()) {
      alignas(kCacheLine) float added[kRows * kPanelColumns];
      multiply_lanes<Mixing, true>(weights, panel, {added, kRows, kPanelColumns});
      for (std::size_t r = 0; r < kRows; ++r) {
        merge(r, load(added + r * kPanelColumns), sums.row(r) + c);
        merge(r, load(added + r * kPanelColumns + kLanes), sums.row(r) + c + kLanes);
      }
    }
  }

  const ConstMatrix qkv_;
  const Matrix out_;
  const std::size_t heads_;
  const std::size_t size_;
  const std::size_t depth_ = depth_of(size_);
  const std::size_t steps_ = round_up(divide_up(size_, Scoring::kPack), kStepsAtOnce);  // lanes of a query or key
  const std::size_t padded_keys_ = round_up(qkv_.rows, kChunk);
  std::byte* memory_ = nullptr;
};

void run_attention(Compute& compute, ConstMatrix qkv, std::size_t heads, Precision precision, Scores scores,
                   Matrix out) {
  const KernelSet& kernels = compute.kernels();
  if (precision != Precision::fast) return FullAttention<FloatLanes, FloatLanes>(qkv, heads, out).run(compute);
  if (scores == Scores::usual && kernels.amx != Amx::none) return AmxAttention(qkv, heads, out).run(compute);
#if HWY_ARCH_ARM_A64
  // NEON multiplies floats faster than 16-bit integers.
  if (scores == Scores::usual && kernels.has_byte_dots()) {
    return FullAttention<ByteLanes, FloatLanes>(qkv, heads, out).run(compute);
  }
  FullAttention<FloatLanes, FloatLanes>(qkv, heads, out).run(compute);
#else
  if (scores == Scores::usual && kernels.has_byte_dots()) {
    return FullAttention<ByteLanes, ShortLanes<VnniDot>>(qkv, heads, out).run(compute);
  }
  with_dot_products(kernels, [&]<typename Dot>(Dot) HWY_ATTR {
    FullAttention<ShortLanes<Dot>, ShortLanes<Dot>>(qkv, heads, out).run(compute);
  });
#endif
}

}  // namespace ommat::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ommat {

HWY_EXPORT(run_attention);

void attend_all(Compute& compute, ConstMatrix qkv, std::size_t heads, Precision precision, Matrix out,
                std::size_t first_head, std::size_t most_heads, Scores scores) {
  assert_index("attention's first head", first_head, heads);
  const std::size_t head_size = out.cols / heads;
  assert_shape("attention's output width", out.cols, heads * head_size);
  assert_shape("the width of attention's queries, keys and values", qkv.cols, 3 * out.cols);
  assert_shape("attention's number of output rows", out.rows, qkv.rows);
  const std::size_t count = std::min(most_heads, heads - first_head);
  qkv.data += first_head * head_size;
  HWY_DYNAMIC_DISPATCH(run_attention)(compute, qkv, count, precision, scores,
                                      out.col_range(first_head * head_size, count * head_size));
}

}  // namespace ommat
#endif
