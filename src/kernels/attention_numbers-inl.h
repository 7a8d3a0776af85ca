// The number types of the encoder's attention. Each fills a 32-bit lane with kPack values and multiplies such lanes.
#if defined(OMMAT_ATTENTION_NUMBERS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef OMMAT_ATTENTION_NUMBERS_INL_H
#undef OMMAT_ATTENTION_NUMBERS_INL_H
#else
#define OMMAT_ATTENTION_NUMBERS_INL_H
#endif

#include "kernels/formats-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ommat::HWY_NAMESPACE {

// Weights times values are summed exactly over this many keys: 256 x 8,000 x 1,023 is under 2^31.
inline constexpr std::size_t kKeysPerBlock = 256;

struct FloatLanes {
  using Value = float;
  using Sums = FloatVector;
  static constexpr std::size_t kPack = 1;
  static constexpr Accuracy kAccuracy = Accuracy::full;
  static constexpr float kQueryPeak = 0, kKeyPeak = 0, kValuePeak = 0, kWeightPeak = 1;  // 0: not scaled

  static HWY_INLINE Sums add_products(IntVector positive, IntVector any, Sums sums) {
    return hn::MulAdd(hn::BitCast(df, positive), hn::BitCast(df, any), sums);
  }
  static HWY_INLINE Sums add_values(IntVector lanes, Sums sums) { return hn::Add(sums, hn::BitCast(df, lanes)); }
};

template <typename Dot>
struct ShortLanes {
  using Value = std::int16_t;
  using Sums = IntVector;
  static constexpr std::size_t kPack = 2;
  static constexpr Accuracy kAccuracy = Accuracy::rough;
  static constexpr float kQueryPeak = 8000, kKeyPeak = 2047, kValuePeak = 1023, kWeightPeak = 8000;

  static HWY_INLINE Sums add_products(IntVector positive, IntVector any, Sums sums) {
    return Dot::add_pairs(hn::BitCast(ds, positive), hn::BitCast(ds, any), sums);
  }
  static HWY_INLINE Sums add_values(IntVector lanes, Sums sums) {
    return add_products(lanes, hn::Set(di, 0x0001'0001), sums);
  }
};

// For scores only: with weights and values in bytes too, answers stray a third further from float32.
struct ByteLanes {
  using Value = std::int8_t;
  using Sums = IntVector;
  static constexpr std::size_t kPack = 4;
  static constexpr float kQueryPeak = 127, kKeyPeak = 127;
  // x86 multiplies unsigned bytes by signed ones, and Arm signed by signed. The keys' offset cancels in the softmax.
  static constexpr int kKeyOffset = HWY_ARCH_ARM_A64 ? 0 : 0x80;

  static HWY_INLINE Sums add_products(IntVector positive, IntVector any, Sums sums) {
#if HWY_ARCH_ARM_A64
    return add_signed_quads(positive, any, sums);
#else
    return VnniDot::add_quads(positive, any, sums);
#endif
  }
};

// Rounds kPack vectors, for integers times `scale`, and lays them side by side in each lane.
template <typename Numbers, typename Part>
HWY_INLINE IntVector pack_lanes(FloatVector scale, const Part& part) {
  if constexpr (Numbers::kPack == 1) {
    return hn::BitCast(di, part(0));
  } else {
    constexpr int kBits = 32 / Numbers::kPack;
    const auto quantised = [&](std::size_t i)
                               HWY_ATTR { return hn::BitCast(di, hn::MulAdd(part(i), scale, hn::Set(df, kRounder))); };
    const IntVector low_bits = hn::Set(di, (1 << kBits) - 1);
    IntVector lanes = quantised(Numbers::kPack - 1);
    OMMAT_UNROLL for (std::size_t i = Numbers::kPack - 1; i > 0; --i) {
      lanes = hn::OrAnd(hn::ShiftLeft<kBits>(lanes), quantised(i - 1), low_bits);
    }
    return lanes;
  }
}

inline constexpr std::size_t kStepsAtOnce = 2;

// kTileRows rows times a panel, over a multiple of kStepsAtOnce lanes, into floats. One side's values are never
// negative.
template <typename Numbers, bool kRowsArePositive>
HWY_INLINE void multiply_lanes(ConstMatrix lanes, const std::byte* panel, Matrix to) {
  TileSums<typename Numbers::Sums, kTileRows> sums;
  const auto* rows = reinterpret_cast<const std::byte*>(lanes.data);
  HWY_UNROLL(1)
  for (const std::byte* end = rows + 4 * lanes.cols; rows < end;) {
    OMMAT_UNROLL for (std::size_t step = 0; step < kStepsAtOnce; ++step, rows += 4, panel += 4 * kPanelColumns) {
      const IntVector columns[2] = {load_as(di, panel), load_as(di, panel + 4 * kLanes)};
      OMMAT_UNROLL for (std::size_t i = 0; i < 2 * kTileRows; ++i) {
        const IntVector x = broadcast(di, rows + i / 2 * 4 * lanes.stride);
        auto& sum = sums.at[i / 2][i % 2];
        sum = kRowsArePositive ? Numbers::add_products(x, columns[i % 2], sum)
                               : Numbers::add_products(columns[i % 2], x, sum);
      }
    }
  }
  OMMAT_UNROLL for (std::size_t i = 0; i < 2 * kTileRows; ++i) {
    store(as_floats(sums.at[i / 2][i % 2]), to.row(i / 2) + i % 2 * kLanes);
  }
}

}  // namespace ommat::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
