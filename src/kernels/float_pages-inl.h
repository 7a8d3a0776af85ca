// The text model's attention in `f32`.
#if defined(OMMAT_FLOAT_PAGES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef OMMAT_FLOAT_PAGES_INL_H
#undef OMMAT_FLOAT_PAGES_INL_H
#else
#define OMMAT_FLOAT_PAGES_INL_H
#endif

#include <cmath>
#include <limits>

#include "kernels/page_queries-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ommat::HWY_NAMESPACE {

inline constexpr std::size_t kPrefetchPages = 16;

// Replaces each score by exp(scale x (score - the largest)), and returns the sum of those. `scale` is positive.
HWY_INLINE float exponentiate(float* scores, std::size_t size, float scale) {
  const FloatVector lowest = hn::Set(df, std::numeric_limits<float>::lowest());
  FloatVector peaks[2] = {lowest, lowest};
  std::size_t i = 0;
  for (; i + 2 * kLanes <= size; i += 2 * kLanes) {
    peaks[0] = hn::Max(peaks[0], load(scores + i));
    peaks[1] = hn::Max(peaks[1], load(scores + i + kLanes));
  }
  for (; i < size; i += kLanes) peaks[0] = hn::Max(peaks[0], hn::LoadNOr(lowest, df, scores + i, size - i));
  const FloatVector peak = hn::MaxOfLanes(df, hn::Max(peaks[0], peaks[1]));

  const FloatVector factor = hn::Set(df, scale * kLog2E);
  FloatVector sum = hn::Zero(df);
  for_each_vector(size, [&](std::size_t at, std::size_t count) HWY_ATTR {
    FloatVector weights = power_of_two<Accuracy::full>(hn::Mul(hn::Sub(load(scores + at, count), peak), factor));
    if (count < kLanes) weights = hn::IfThenElseZero(hn::FirstN(df, count), weights);
    sum = hn::Add(sum, weights);
    store(weights, scores + at, count);
  });
  return hn::ReduceSum(df, sum);
}

// What a query does not see gets the weight 0, which changes no bit of its sums.
template <std::size_t kCount>
class FloatAttention {
 public:
  explicit FloatAttention(const HeadPages<float>& head) : head_(head) {}

  void run(std::span<const Query> queries, Scratch& scratch) const {
    const Matrix work = scratch.padded_matrix(kCount, head_.padded + head_.context.size() + kKeys);
    const Matrix padded = work.col_range(0, head_.padded);
    const Matrix scores = work.col_range(head_.padded, head_.context.size());
    for (std::size_t q = 0; q < kCount; ++q) {
      std::fill(std::copy_n(queries[q].values, head_.size, padded.row(q)), padded.row(q) + head_.padded, 0.0F);
    }
    head_.padded == kCommonSize ? score<kCommonSize>(padded, scores) : score<0>(padded, scores);

    float totals[kCount];
    for (std::size_t q = 0; q < kCount; ++q) {
      const std::size_t hidden = queries[q].hidden;
      std::fill_n(scores.row(q), hidden, 0.0F);
      totals[q] = exponentiate(scores.row(q) + hidden, queries[q].visible - hidden,
                               1 / std::sqrt(static_cast<float>(head_.size)));
      std::fill(scores.row(q) + queries[q].visible, scores.row(q) + scores.cols, 0.0F);
    }

    std::size_t first = 0;
    for (; first + 4 * kLanes <= head_.padded; first += 4 * kLanes) mix<4>(scores, totals, first, queries);
    for (; first < head_.size; first += kLanes) mix<1>(scores, totals, first, queries);
  }

 private:
  // kSize is the padded size of a head, or 0 for any.
  template <std::size_t kSize>
  HWY_NOINLINE void score(ConstMatrix queries, Matrix scores) const {
    const std::size_t size = kSize != 0 ? kSize : head_.padded;
    for (std::size_t position = 0; position < head_.context.size(); position += kKeys) {
      const float* keys[kKeys];
      FloatVector sums[kCount][kKeys];
      OMMAT_UNROLL for (std::size_t k = 0; k < kKeys; ++k) {
        keys[k] = head_.keys + head_.offset_at(position + k);
        const float* prefetch = head_.keys + head_.offset_at(position + k + kPrefetchPages);
        for (std::size_t i = 0; i < size; i += kCacheLine / sizeof(float)) __builtin_prefetch(prefetch + i);
        OMMAT_UNROLL for (std::size_t q = 0; q < kCount; ++q) sums[q][k] = hn::Zero(df);
      }
      for (std::size_t i = 0; i < size; i += kLanes) {
        OMMAT_UNROLL for (std::size_t k = 0; k < kKeys; ++k) {
          const FloatVector key = load(keys[k] + i);
          OMMAT_UNROLL for (std::size_t q = 0; q < kCount; ++q) {
            sums[q][k] = hn::MulAdd(load(queries.row(q) + i), key, sums[q][k]);
          }
        }
      }
      OMMAT_UNROLL for (std::size_t q = 0; q < kCount; ++q) {
        hn::StoreU(add_lanes(sums[q]), hn::FixedTag<float, kKeys>(), scores.row(q) + position);
      }
    }
  }

  // kVectors vectors of each result, from element `first` on.
  template <std::size_t kVectors>
  HWY_NOINLINE void mix(ConstMatrix weights, const float* totals, std::size_t first,
                        std::span<const Query> queries) const {
    FloatVector sums[kCount][kVectors];
    OMMAT_UNROLL for (std::size_t i = 0; i < kCount * kVectors; ++i) sums[i / kVectors][i % kVectors] = hn::Zero(df);
    for (std::size_t position = 0; position < head_.context.size(); ++position) {
      const float* value = head_.values + head_.offset_at(position) + first;
      const float* prefetch = head_.values + head_.offset_at(position + kPrefetchPages) + first;
      OMMAT_UNROLL for (std::size_t i = 0; i < kVectors * kLanes; i += kCacheLine / sizeof(float)) {
        __builtin_prefetch(prefetch + i);
      }
      OMMAT_UNROLL for (std::size_t v = 0; v < kVectors; ++v) {
        const FloatVector part = load(value + v * kLanes);
        OMMAT_UNROLL for (std::size_t q = 0; q < kCount; ++q) {
          sums[q][v] = hn::MulAdd(hn::Set(df, weights.row(q)[position]), part, sums[q][v]);
        }
      }
    }
    OMMAT_UNROLL for (std::size_t i = 0; i < kCount * kVectors; ++i) {
      const std::size_t q = i / kVectors;
      const std::size_t at = first + i % kVectors * kLanes;
      const FloatVector mean = hn::Div(sums[q][i % kVectors], hn::Set(df, totals[q]));
      if (at < head_.size) store(mean, queries[q].out + at, head_.size - at);
    }
  }

  const HeadPages<float> head_;
};

}  // namespace ommat::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
