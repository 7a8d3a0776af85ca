#include "kernels/log_sum_exp.h"

#include <cmath>
#include <limits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/log_sum_exp.cpp"
#include <hwy/foreach_target.h>

#include "simd/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ommat::HWY_NAMESPACE {

double run_log_sum_exp(std::span<const float> logits) {
  const FloatVector none = hn::Set(df, -std::numeric_limits<float>::infinity());
  const auto at = [&](std::size_t i, std::size_t count) HWY_ATTR { return hn::LoadNOr(none, df, &logits[i], count); };
  FloatVector peak = none;
  auto is_nan = hn::MaskFalse(df);
  for_each_vector(logits.size(), [&](std::size_t i, std::size_t count) HWY_ATTR {
    peak = hn::Max(peak, at(i, count));
    is_nan = hn::Or(is_nan, hn::IsNaN(at(i, count)));
  });
  if (!hn::AllFalse(df, is_nan)) return std::numeric_limits<double>::quiet_NaN();
  peak = hn::MaxOfLanes(df, peak);

  // In doubles, since a vocabulary's many small terms would be lost beside a large one.
  const hn::Repartition<double, Floats> doubles;
  auto sum = hn::Zero(doubles);
  for_each_vector(logits.size(), [&](std::size_t i, std::size_t count) HWY_ATTR {
    const FloatVector terms = power_of_two<Accuracy::full>(hn::Mul(hn::Sub(at(i, count), peak), hn::Set(df, kLog2E)));
    sum = hn::Add(sum, hn::Add(hn::PromoteLowerTo(doubles, terms), hn::PromoteUpperTo(doubles, terms)));
  });
  return hn::GetLane(peak) + std::log(hn::ReduceSum(doubles, sum));
}

}  // namespace ommat::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ommat {

HWY_EXPORT(run_log_sum_exp);

double vector_log_sum_exp(std::span<const float> logits) { return HWY_DYNAMIC_DISPATCH(run_log_sum_exp)(logits); }

}  // namespace ommat
#endif
