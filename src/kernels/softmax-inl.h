// The softmax that both kinds of attention use.
#if defined(OMMAT_SOFTMAX_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef OMMAT_SOFTMAX_INL_H
#undef OMMAT_SOFTMAX_INL_H
#else
#define OMMAT_SOFTMAX_INL_H
#endif

#include <limits>

#include "kernels/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ommat::HWY_NAMESPACE {

// Replaces each score by exp(scale x (score - the largest)), and returns the sum of those. `scale` is positive.
template <Accuracy kAccuracy>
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
    FloatVector weights = power_of_two<kAccuracy>(hn::Mul(hn::Sub(load(scores + at, count), peak), factor));
    if (count < kLanes) weights = hn::IfThenElseZero(hn::FirstN(df, count), weights);
    sum = hn::Add(sum, weights);
    store(weights, scores + at, count);
  });
  return hn::ReduceSum(df, sum);
}

}  // namespace ommat::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
