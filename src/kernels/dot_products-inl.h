// Integer dot products within a 32-bit lane, with and without VNNI. Both give the same sums.
#if defined(OMMAT_DOT_PRODUCTS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef OMMAT_DOT_PRODUCTS_INL_H
#undef OMMAT_DOT_PRODUCTS_INL_H
#else
#define OMMAT_DOT_PRODUCTS_INL_H
#endif

#include "kernels/kernel_set.h"
#include "simd/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ommat::HWY_NAMESPACE {

using UnsignedBytes = hn::Repartition<std::uint8_t, Ints>;
using SignedBytes = hn::Repartition<std::int8_t, Ints>;

struct PlainDot {
  static HWY_INLINE IntVector add_pairs(ShortVector a, ShortVector b, IntVector sum) {
#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
    // Left to itself, GCC does all the multiplying first, runs out of registers and loses half the speed.
    IntVector product;
    asm volatile("vpmaddwd %2, %3, %1; vpaddd %1, %0, %0" : "+v"(sum.raw), "=v"(product.raw) : "v"(a.raw), "v"(b.raw));
    return sum;
#else
    return hn::Add(sum, hn::WidenMulPairwiseAdd(di, a, b));
#endif
  }

  static HWY_INLINE IntVector add_quads(IntVector unsigned_bytes, IntVector signed_bytes, IntVector sum) {
    return hn::SumOfMulQuadAccumulate(di, hn::BitCast(UnsignedBytes(), unsigned_bytes),
                                      hn::BitCast(SignedBytes(), signed_bytes), sum);
  }
};

#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
// Highway has no target for AVX-VNNI or Cascade Lake, and given the intrinsics, GCC copies every sum to another
// register and back. Without the prefix, the assembler picks AVX-512's encoding even for short vectors.
#undef OMMAT_VNNI
#if HWY_TARGET == HWY_AVX2
#define OMMAT_VNNI "%{vex%} "
#else
#define OMMAT_VNNI ""
#endif

struct VnniDot {
  static HWY_INLINE IntVector add_pairs(ShortVector a, ShortVector b, IntVector sum) {
    asm(OMMAT_VNNI "vpdpwssd %1, %2, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
    return sum;
  }

  static HWY_INLINE IntVector add_quads(IntVector unsigned_bytes, IntVector signed_bytes, IntVector sum) {
    asm(OMMAT_VNNI "vpdpbusd %2, %1, %0" : "+v"(sum.raw) : "v"(unsigned_bytes.raw), "v"(signed_bytes.raw));
    return sum;
  }
};
#else
using VnniDot = PlainDot;
#endif

#if HWY_ARCH_ARM_A64
// Highway has dot products only in a target that also needs bfloat16, which many CPUs with them lack. This lets the
// assembler take them, while the compiler keeps to what every CPU has.
#undef OMMAT_NEON_EXTENSIONS
#define OMMAT_NEON_EXTENSIONS ".arch_extension dotprod\n.arch_extension i8mm\n"

HWY_INLINE IntVector add_signed_quads(IntVector a, IntVector b, IntVector sum) {
  asm(OMMAT_NEON_EXTENSIONS "sdot %0.4s, %1.16b, %2.16b" : "+w"(sum.raw) : "w"(a.raw), "w"(b.raw));
  return sum;
}
#endif

// One vector times two. Each 16-bit lane gains two products of bytes. Their own sum saturates, and the lane wraps.
HWY_INLINE void add_byte_pairs(IntVector unsigned_bytes, const IntVector (&signed_bytes)[2],
                               const ShortVector (&sums)[2], ShortVector (&out)[2]) {
#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
  // Both products first is the order that keeps Zen's additions off its multipliers most often.
  ShortVector product;
  asm volatile("vpmaddubsw %2, %0, %1; vpmaddubsw %3, %0, %0"
               : "+v"(unsigned_bytes.raw), "=&v"(product.raw)
               : "v"(signed_bytes[0].raw), "v"(signed_bytes[1].raw));
  asm volatile("vpaddw %1, %2, %0" : "=v"(out[0].raw) : "v"(product.raw), "v"(sums[0].raw));
  asm volatile("vpaddw %1, %2, %0" : "=v"(out[1].raw) : "v"(unsigned_bytes.raw), "v"(sums[1].raw));
#else
  for (std::size_t i = 0; i < 2; ++i) {
    out[i] = hn::Add(sums[i], hn::SatWidenMulPairwiseAdd(ds, hn::BitCast(UnsignedBytes(), unsigned_bytes),
                                                         hn::BitCast(SignedBytes(), signed_bytes[i])));
  }
#endif
}

// Calls `body` with a value of the quickest of the two that `kernels` allows.
template <typename Body>
HWY_INLINE void with_dot_products(const KernelSet& kernels, const Body& body) {
  // NOLINTNEXTLINE(bugprone-branch-clone): the baseline has no VNNI, so there the two are one type
  kernels.vnni ? body(VnniDot()) : body(PlainDot());
}

}  // namespace ommat::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
