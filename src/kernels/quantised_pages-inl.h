// How `fast` keeps a token's key or value: as 16-bit integers times a power of two. The exponent is stored in the two
// lowest bits of the first four integers, so a vector fills whole cache lines and needs no second fetch.
#if defined(OMMAT_QUANTISED_PAGES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef OMMAT_QUANTISED_PAGES_INL_H
#undef OMMAT_QUANTISED_PAGES_INL_H
#else
#define OMMAT_QUANTISED_PAGES_INL_H
#endif

#include <bit>
#include <cstring>

#include "kernels/quantise-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ommat::HWY_NAMESPACE {

// Weights times values are summed exactly over a block of tokens: 128 x 4,095 x 4,096 is under 2^31.
inline constexpr std::size_t kBlockTokens = 128;
inline constexpr float kPageWeightPeak = 4095;
inline constexpr float kPageValuePeak = 4094;  // the exponent's bits may add 2

inline constexpr int kMantissaBits = 23;

// Writes whole vectors, whose lanes past `size` are zero but for the exponent.
inline void store_quantised(const float* x, std::size_t size, float least_scale, std::int16_t* to) {
  const auto bits = std::bit_cast<std::uint32_t>(std::max(least_scale, kLeastScale));
  const std::uint32_t exponent = std::min(((bits - 1) >> kMantissaBits) + 1, 255U);
  const FloatVector factor = hn::Set(df, 1 / std::bit_cast<float>(exponent << kMantissaBits));
  const hn::Rebind<std::int16_t, Floats> shorts;
  for (std::size_t i = 0; i < size; i += kLanes) {
    const FloatVector exact = hn::Mul(load(x + i, size - i), factor);
    IntVector whole = hn::NearestInt(exact);
    if (i == 0) {
      const IntVector shifts = hn::Min(hn::ShiftLeft<1>(hn::Iota(di, 0)), hn::Set(di, 8));
      const IntVector low = hn::And(hn::Shr(hn::Set(di, static_cast<std::int32_t>(exponent)), shifts), hn::Set(di, 3));
      const IntVector high = hn::NearestInt(hn::Mul(hn::Sub(exact, hn::ConvertTo(df, low)), hn::Set(df, 0.25F)));
      whole = hn::IfThenElse(hn::FirstN(di, 4), hn::Or(hn::ShiftLeft<2>(high), low), whole);
    }
    hn::StoreU(hn::DemoteTo(shorts, whole), shorts, to + i);
  }
}

inline void store_key(const float* x, std::size_t size, std::int16_t* to) {
  store_quantised(x, size, l2_norm(x, size) * (1 / kInputNorm), to);
}

inline void store_value(const float* x, std::size_t size, std::int16_t* to) {
  store_quantised(x, size, max_abs(x, size) / kPageValuePeak, to);
}

HWY_INLINE float scale_of(const std::int16_t* kept) {
  std::uint64_t four = 0;
  std::memcpy(&four, kept, sizeof four);
  // The product lines the four pairs of bits up in its highest byte.
  const std::uint64_t gathered = (four & 0x0003'0003'0003'0003) * 0x0100'0400'1000'4000;
  return std::bit_cast<float>(static_cast<std::uint32_t>(gathered >> 56) << kMantissaBits);
}

}  // namespace ommat::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
