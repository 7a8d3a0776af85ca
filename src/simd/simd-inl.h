// Vector types and functions that every kernel uses. Highway includes this once for each instruction set.
#if defined(OMMAT_SIMD_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef OMMAT_SIMD_INL_H
#undef OMMAT_SIMD_INL_H
#else
#define OMMAT_SIMD_INL_H
#endif

#include <hwy/highway.h>

#include <cstddef>
#include <cstdint>

// Arrays of vectors stay in registers only if the loops over them vanish.
#undef OMMAT_UNROLL
#define OMMAT_UNROLL _Pragma("GCC unroll 24")

HWY_BEFORE_NAMESPACE();
namespace ommat::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::ScalableTag<float>;
using Ints = hn::RebindToSigned<Floats>;
using Shorts = hn::Repartition<std::int16_t, Floats>;
using FloatVector = hn::Vec<Floats>;
using IntVector = hn::Vec<Ints>;
using ShortVector = hn::Vec<Shorts>;

inline constexpr Floats df;
inline constexpr Ints di;
inline constexpr Shorts ds;
inline constexpr std::size_t kLanes = hn::MaxLanes(df);

// Calls `body(first, count)` for whole vectors and then for the rest, so that only the rest pays for a mask.
template <typename Body>
HWY_INLINE void for_each_vector(std::size_t size, const Body& body) {
  std::size_t i = 0;
  for (; i + kLanes <= size; i += kLanes) body(i, kLanes);
  if (i < size) body(i, size - i);
}

// Lanes past `count` are zero.
HWY_INLINE FloatVector load(const float* from, std::size_t count = kLanes) {
  return count >= kLanes ? hn::LoadU(df, from) : hn::LoadN(df, from, count);
}

HWY_INLINE void store(FloatVector values, float* to, std::size_t count = kLanes) {
  if (count >= kLanes) {
    hn::StoreU(values, df, to);
  } else {
    hn::StoreN(values, df, to, count);
  }
}

// Folds a vector's blocks of 128 bits into one.
template <typename Vector, typename Fold>
HWY_INLINE auto fold_blocks(Vector blocks, const Fold& fold) {
  const hn::DFromV<Vector> whole;
  if constexpr (sizeof blocks == 16) {
    return blocks;
  } else {
    const hn::Half<decltype(whole)> half;
    return fold_blocks(fold(hn::LowerHalf(half, blocks), hn::UpperHalf(half, blocks)), fold);
  }
}

template <typename Vector>
HWY_INLINE auto add_blocks(Vector blocks) {
  return fold_blocks(blocks, [](auto a, auto b) HWY_ATTR { return hn::Add(a, b); });
}

// Adding this leaves the nearest integer in the low bits.
inline constexpr float kRounder = 0x1.8p23F;
inline constexpr float kLog2E = 1.44269504088896341F;
// Far below anything that a float32 sum notices, yet its square is no subnormal, which some CPUs are slow with.
inline constexpr float kLeastExponent = -60.0F;

enum class Accuracy {
  full,   // within 2e-7
  rough,  // within 1e-4, for results that are about to be quantised to 16 bits or fewer
};

// 2^x for x of at most 126.
template <Accuracy kAccuracy>
HWY_INLINE FloatVector power_of_two(FloatVector x) {
  x = hn::Max(hn::Set(df, kLeastExponent), x);
#if HWY_TARGET == HWY_AVX3
  if constexpr (kAccuracy == Accuracy::rough) {
    // One instruction takes x's fraction, and one multiplies by two to its floor. The cubic is for [0, 1].
    const FloatVector fraction{_mm512_reduce_ps(x.raw, _MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC)};
    FloatVector cubic = hn::MulAdd(hn::Set(df, 7.8024523e-2F), fraction, hn::Set(df, 2.2606717e-1F));
    cubic = hn::MulAdd(cubic, fraction, hn::Set(df, 6.9583354e-1F));
    cubic = hn::MulAdd(cubic, fraction, hn::Set(df, 9.9992521e-1F));
    return FloatVector{_mm512_scalef_ps(cubic.raw, x.raw)};
  }
#endif
  const FloatVector rounder = hn::Set(df, kRounder);
  const FloatVector shifted = hn::Add(x, rounder);
  const FloatVector f = hn::Sub(x, hn::Sub(shifted, rounder));
  FloatVector p;
  if constexpr (kAccuracy == Accuracy::full) {
    // The series of exp(f ln 2).
    p = hn::MulAdd(hn::Set(df, 1.5403530e-4F), f, hn::Set(df, 1.3400432e-3F));
    p = hn::MulAdd(p, f, hn::Set(df, 9.6181291e-3F));
    p = hn::MulAdd(p, f, hn::Set(df, 5.5503272e-2F));
    p = hn::MulAdd(p, f, hn::Set(df, 2.4022651e-1F));
    p = hn::MulAdd(p, f, hn::Set(df, 6.9314721e-1F));
    p = hn::MulAdd(p, f, hn::Set(df, 1.0F));
  } else {
    // The cubic of least relative error on [-1/2, 1/2].
    p = hn::MulAdd(hn::Set(df, 5.5171669e-2F), f, hn::Set(df, 2.4261113e-1F));
    p = hn::MulAdd(p, f, hn::Set(df, 6.9326099e-1F));
    p = hn::MulAdd(p, f, hn::Set(df, 9.9992807e-1F));
  }
  return hn::BitCast(df, hn::Add(hn::BitCast(di, p), hn::ShiftLeft<23>(hn::BitCast(di, shifted))));
}

}  // namespace ommat::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
