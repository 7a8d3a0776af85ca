// AMX's tile instructions, their emulation, and the block product that every AMX kernel is made of.
//
// A tile has 16 rows. Those of a left operand hold 64 bytes; those of a right operand and of the sums hold one vector,
// so the emulation runs the same kernels beside vectors of any width.
#if defined(OMMAT_AMX_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef OMMAT_AMX_INL_H
#undef OMMAT_AMX_INL_H
#else
#define OMMAT_AMX_INL_H
#endif

#include <cstring>

#include "kernels/dot_products-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ommat::HWY_NAMESPACE {

inline constexpr std::size_t kAmxRows = 16;
inline constexpr std::size_t kAmxRowBytes = 64;
inline constexpr std::size_t kVectorBytes = 4 * kLanes;

// Tiles 0 to 3 hold sums.
inline constexpr int kLeftTile = 4;
inline constexpr int kRightTile = 6;
constexpr std::size_t tile_row_bytes(int tile) {
  return tile == kLeftTile || tile == kLeftTile + 1 ? kAmxRowBytes : kVectorBytes;
}

enum class AmxType { int8, uint8, bfloat16 };

#if HWY_TARGET == HWY_AVX3
// Holds this thread's tile registers while it lives. Other libraries may configure them too, so each task makes its
// own. GCC's intrinsics hide their memory accesses from the optimiser, which then drops the stores that they read.
class HardwareAmx {
 public:
  HardwareAmx() {
    struct alignas(64) Config {
      std::uint8_t palette = 1;
      std::uint8_t reserved[15] = {};
      std::uint16_t row_bytes[16] = {64, 64, 64, 64, 64, 64, 64, 64};
      std::uint8_t rows[16] = {16, 16, 16, 16, 16, 16, 16, 16};
    };
    static constexpr Config kConfig;
    asm volatile("ldtilecfg %0" : : "m"(kConfig));
  }
  ~HardwareAmx() { asm volatile("tilerelease"); }
  HardwareAmx(const HardwareAmx&) = delete;
  HardwareAmx& operator=(const HardwareAmx&) = delete;

  template <int kTile>
  HWY_INLINE void zero() {
    asm volatile("tilezero %%tmm%c0" : : "i"(kTile));
  }

  template <int kTile>
  HWY_INLINE void load(const std::byte* from, std::size_t stride) {
    asm volatile("tileloadd (%0,%1,1), %%tmm%c2" : : "r"(from), "r"(stride), "i"(kTile) : "memory");
  }

  template <int kTile>
  HWY_INLINE void store(std::byte* to, std::size_t stride) {
    asm volatile("tilestored %%tmm%c2, (%0,%1,1)" : : "r"(to), "r"(stride), "i"(kTile) : "memory");
  }

  template <int kSums, int kLeft, int kRight, AmxType kLeftType, AmxType kRightType>
  HWY_INLINE void add_product() {
#define OMMAT_TILE_PRODUCT(name) \
  asm volatile(name " %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "i"(kSums), "i"(kLeft), "i"(kRight))
    using enum AmxType;
    if constexpr (kLeftType == bfloat16) OMMAT_TILE_PRODUCT("tdpbf16ps");
    if constexpr (kLeftType == int8 && kRightType == int8) OMMAT_TILE_PRODUCT("tdpbssd");
    if constexpr (kLeftType == int8 && kRightType == uint8) OMMAT_TILE_PRODUCT("tdpbsud");
    if constexpr (kLeftType == uint8 && kRightType == int8) OMMAT_TILE_PRODUCT("tdpbusd");
    if constexpr (kLeftType == uint8 && kRightType == uint8) OMMAT_TILE_PRODUCT("tdpbuud");
#undef OMMAT_TILE_PRODUCT
  }
};
#endif

// The same by Intel's definitions, except that subnormal numbers are not flushed to zero.
class EmulatedAmx {
 public:
  template <int kTile>
  void zero() {
    std::memset(tiles_[kTile], 0, sizeof tiles_[kTile]);
  }

  template <int kTile>
  void load(const std::byte* from, std::size_t stride) {
    for (std::size_t r = 0; r < kAmxRows; ++r) std::memcpy(tiles_[kTile][r], from + r * stride, tile_row_bytes(kTile));
  }

  template <int kTile>
  void store(std::byte* to, std::size_t stride) {
    for (std::size_t r = 0; r < kAmxRows; ++r) std::memcpy(to + r * stride, tiles_[kTile][r], tile_row_bytes(kTile));
  }

  template <int kSums, int kLeft, int kRight, AmxType kLeftType, AmxType kRightType>
  void add_product() {
    add_product<kLeftType, kRightType>(tiles_[kLeft], tiles_[kRight], tiles_[kSums]);
  }

 private:
  using Tile = std::int32_t[kAmxRows][kAmxRowBytes / 4];

  // Every other value of a vector, at twice its width.
  template <AmxType kType>
  static HWY_INLINE auto widened(IntVector lanes, bool odd) {
    if constexpr (kType == AmxType::bfloat16) {
      return hn::BitCast(df, odd ? hn::And(lanes, hn::Set(di, -0x10000)) : hn::ShiftLeft<16>(lanes));
    } else {
      const ShortVector pairs = hn::BitCast(ds, lanes);
      const ShortVector values = hn::ShiftRight<8>(odd ? pairs : hn::ShiftLeft<8>(pairs));
      return kType == AmxType::int8 ? values : hn::And(values, hn::Set(ds, 0xFF));
    }
  }

  template <AmxType kLeftType, AmxType kRightType>
  static HWY_NOINLINE void add_product(const Tile& left, const Tile& right, Tile& sums) {
    constexpr bool kIsFloat = kLeftType == AmxType::bfloat16;
    const std::conditional_t<kIsFloat, Floats, Ints> tag;
    for (std::size_t r = 0; r < kAmxRows; ++r) {
      auto total = hn::Zero(tag);
      OMMAT_UNROLL for (const bool odd : {false, true}) {
        auto half = hn::Zero(tag);
        for (std::size_t k = 0; k < kAmxRows; ++k) {
          const auto a = widened<kLeftType>(hn::Set(di, left[r][k]), odd);
          const auto b = widened<kRightType>(hn::Load(di, right[k]), odd);
          if constexpr (kIsFloat) {
            half = hn::MulAdd(a, b, half);
          } else {
            half = PlainDot::add_pairs(a, b, half);
          }
        }
        total = hn::Add(total, half);
      }
      hn::Store(hn::BitCast(di, hn::Add(hn::BitCast(tag, hn::Load(di, sums[r])), total)), di, sums[r]);
    }
  }

  alignas(kAmxRowBytes) Tile tiles_[8];
};

// Calls `body` with this thread's tile registers.
template <typename Body>
HWY_INLINE void with_amx([[maybe_unused]] const KernelSet& kernels, const Body& body) {
#if HWY_TARGET == HWY_AVX3
  if (kernels.amx == Amx::hardware) {
    HardwareAmx amx;
    return body(amx);
  }
#endif
  EmulatedAmx amx;
  body(amx);
}

// Two tiles for each step along the inputs. All distances are in bytes.
struct AmxOperand {
  const std::byte* data;
  std::size_t row_stride;
  std::size_t to_second;  // from a step's first tile
  std::size_t step_stride;
};

// 2 x kAmxRows rows of two vectors: each left tile times each right one, so that a product takes one load. Each side's
// first tile holds kFirst, and its second kSecond. `meanwhile(step)` is vector work that runs beside the tile unit's.
template <AmxType kFirst, AmxType kSecond, typename Unit, typename Work>
HWY_INLINE void multiply_block(Unit& amx, AmxOperand left, AmxOperand right, std::size_t steps, void* sums,
                               std::size_t sums_stride, const Work& meanwhile) {
  amx.template zero<0>();
  amx.template zero<1>();
  amx.template zero<2>();
  amx.template zero<3>();
  for (std::size_t step = 0; step < steps; ++step, left.data += left.step_stride, right.data += right.step_stride) {
    amx.template load<kLeftTile>(left.data, left.row_stride);
    amx.template load<kRightTile>(right.data, right.row_stride);
    amx.template add_product<0, kLeftTile, kRightTile, kFirst, kFirst>();
    amx.template load<kRightTile + 1>(right.data + right.to_second, right.row_stride);
    amx.template add_product<1, kLeftTile, kRightTile + 1, kFirst, kSecond>();
    amx.template load<kLeftTile + 1>(left.data + left.to_second, left.row_stride);
    amx.template add_product<2, kLeftTile + 1, kRightTile, kSecond, kFirst>();
    amx.template add_product<3, kLeftTile + 1, kRightTile + 1, kSecond, kSecond>();
    meanwhile(step);
  }
  auto* to = static_cast<std::byte*>(sums);
  amx.template store<0>(to, sums_stride);
  amx.template store<1>(to + kVectorBytes, sums_stride);
  amx.template store<2>(to + kAmxRows * sums_stride, sums_stride);
  amx.template store<3>(to + kAmxRows * sums_stride + kVectorBytes, sums_stride);
}

// A panel of the vector kernels, whose steps of two vectors are the rows of two tiles.
constexpr AmxOperand panel_operand(const std::byte* panel) {
  return {panel, 2 * kVectorBytes, kVectorBytes, 2 * kVectorBytes * kAmxRows};
}

}  // namespace ommat::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
