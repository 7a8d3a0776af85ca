// Quantises rows of floats. A scale never spans rows, which keeps results batch-invariant.
#if defined(OMMAT_QUANTISE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef OMMAT_QUANTISE_INL_H
#undef OMMAT_QUANTISE_INL_H
#else
#define OMMAT_QUANTISE_INL_H
#endif

#include <algorithm>
#include <cmath>

#include "simd/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ommat::HWY_NAMESPACE {

// A dot product is at most the product of its vectors' L2 norms. So rows are scaled to a norm and not to a peak: these
// two, plus all that rounding can add, stay under 2^15 and 2^16, and a 32-bit sum cannot overflow at any depth.
inline constexpr float kInputNorm = 32'000;
inline constexpr float kWeightNorm = 63'000;
inline constexpr float kInt16Peak = 255 * 127;
inline constexpr float kInt8Peak = 127;

// A row of zeros must not divide by zero.
inline constexpr float kLeastScale = 1e-30F;

HWY_INLINE float l2_norm(const float* x, std::size_t size) {
  FloatVector sums[4] = {hn::Zero(df), hn::Zero(df), hn::Zero(df), hn::Zero(df)};
  std::size_t i = 0;
  for (; i + 4 * kLanes <= size; i += 4 * kLanes) {
    OMMAT_UNROLL for (std::size_t v = 0; v < 4; ++v) {
      const FloatVector values = load(x + i + v * kLanes);
      sums[v] = hn::MulAdd(values, values, sums[v]);
    }
  }
  for (; i < size; i += kLanes) {
    const FloatVector values = load(x + i, size - i);
    sums[0] = hn::MulAdd(values, values, sums[0]);
  }
  return std::sqrt(hn::ReduceSum(df, hn::Add(hn::Add(sums[0], sums[1]), hn::Add(sums[2], sums[3]))));
}

HWY_INLINE float max_abs(const float* x, std::size_t size) {
  FloatVector peak = hn::Zero(df);
  for_each_vector(
      size, [&](std::size_t i, std::size_t count) HWY_ATTR { peak = hn::Max(peak, hn::Abs(load(x + i, count))); });
  return hn::ReduceMax(df, peak);
}

// Writes x / scale as `depth` integers, of which those past `size` are zero. Two vectors divide `depth`.
template <typename Integer>
HWY_INLINE void quantise(const float* x, std::size_t size, float scale, Integer* out, std::size_t depth) {
  const FloatVector factor = hn::Set(df, 1 / scale);
  const auto quantise_two = [&](FloatVector low, FloatVector high, Integer* to) HWY_ATTR
      __attribute__((always_inline)) {
        const ShortVector shorts =
            hn::OrderedDemote2To(ds, hn::NearestInt(hn::Mul(low, factor)), hn::NearestInt(hn::Mul(high, factor)));
        if constexpr (sizeof(Integer) == 2) {
          hn::StoreU(shorts, ds, to);
        } else {
          const hn::Rebind<Integer, Shorts> bytes;
          hn::StoreU(hn::DemoteTo(bytes, shorts), bytes, to);
        }
      };
  std::size_t i = 0;
  for (; i + 2 * kLanes <= size; i += 2 * kLanes) quantise_two(load(x + i), load(x + i + kLanes), out + i);
  const auto rest = [&](std::size_t at) HWY_ATTR { return at < size ? load(x + at, size - at) : hn::Zero(df); };
  for (; i < depth; i += 2 * kLanes) quantise_two(rest(i), rest(i + kLanes), out + i);
}

}  // namespace ommat::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
