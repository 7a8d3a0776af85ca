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

// A streamed tile passes through the first-level cache without evicting what is kept there.
enum class Caching { kept, streamed };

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
  HWY_INLINE void load(const std::byte* from, std::size_t stride, Caching caching) {
    if (caching == Caching::streamed) {
      asm volatile("tileloaddt1 (%0,%1,1), %%tmm%c2" : : "r"(from), "r"(stride), "i"(kTile) : "memory");
    } else {
      asm volatile("tileloadd (%0,%1,1), %%tmm%c2" : : "r"(from), "r"(stride), "i"(kTile) : "memory");
    }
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
  void load(const std::byte* from, std::size_t stride, Caching /*caching*/) {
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
  Caching caching;
  bool has_second = true;  // a left operand's last rows may fit its first tile
};

// Rows that lie in pairs of tiles, a pair for each step, so that each tile is read from one run of memory.
inline constexpr std::size_t kLeftTileBytes = kAmxRows * kAmxRowBytes;
constexpr AmxOperand rows_operand(const std::byte* rows, Caching caching, bool has_second = true) {
  return {rows, kAmxRowBytes, kLeftTileBytes, 2 * kLeftTileBytes, caching, has_second};
}

// A panel of the vector kernels, whose steps of two vectors are the rows of two tiles.
constexpr AmxOperand panel_operand(const std::byte* panel, Caching caching) {
  return {panel, 2 * kVectorBytes, kVectorBytes, 2 * kVectorBytes * kAmxRows, caching};
}

template <typename Sum>
struct alignas(kAmxRowBytes) BlockSums {
  Sum at[2 * kAmxRows][2 * kLanes];
};

enum class Start { from_zero, from_sums };

// Multiplies blocks one after another. Each side's first tile holds kFirst, and its second kSecond.
//
// A block's sums are stored during the first step of the next, so the tile unit does not wait for the stores.
template <AmxType kFirst, AmxType kSecond, typename Unit>
class BlockMultiplier {
 public:
  explicit BlockMultiplier(Unit& amx) : amx_(amx) {}

  // Each left tile times each right one, so that a product takes one load. `meanwhile(step)` is vector work that runs
  // beside the tile unit's, and may read the block before.
  template <typename Sum, typename Work>
  HWY_INLINE void multiply(AmxOperand left, AmxOperand right, std::size_t steps, Start start, BlockSums<Sum>& sums,
                           const Work& meanwhile) {
    auto* own = reinterpret_cast<std::byte*>(&sums);
    for (std::size_t step = 0; step < steps; ++step, left.data += left.step_stride, right.data += right.step_stride) {
      amx_.template load<kLeftTile>(left.data, left.row_stride, left.caching);
      amx_.template load<kRightTile>(right.data, right.row_stride, right.caching);
      if (step == 0) restart<0>(start, own);
      amx_.template add_product<0, kLeftTile, kRightTile, kFirst, kFirst>();
      amx_.template load<kRightTile + 1>(right.data + right.to_second, right.row_stride, right.caching);
      if (step == 0) restart<1>(start, own);
      amx_.template add_product<1, kLeftTile, kRightTile + 1, kFirst, kSecond>();
      if (left.has_second) amx_.template load<kLeftTile + 1>(left.data + left.to_second, left.row_stride, left.caching);
      if (step == 0) restart<2>(start, own);
      if (left.has_second) amx_.template add_product<2, kLeftTile + 1, kRightTile, kSecond, kFirst>();
      if (step == 0) restart<3>(start, own);
      if (left.has_second) amx_.template add_product<3, kLeftTile + 1, kRightTile + 1, kSecond, kSecond>();
      meanwhile(step);
    }
    unstored_ = own;
  }

  // Stores the last block's sums.
  HWY_INLINE void flush() {
    store<0>();
    store<1>();
    store<2>();
    store<3>();
    unstored_ = nullptr;
  }

 private:
  static constexpr std::size_t kStride = 2 * kVectorBytes;
  static constexpr std::size_t offset_of(std::size_t tile) {
    return tile / 2 * kAmxRows * kStride + tile % 2 * kVectorBytes;
  }

  template <int kTile>
  HWY_INLINE void store() {
    if (unstored_ != nullptr) amx_.template store<kTile>(unstored_ + offset_of(kTile), kStride);
  }

  template <int kTile>
  HWY_INLINE void restart(Start start, const std::byte* sums) {
    store<kTile>();
    if (start == Start::from_sums) return amx_.template load<kTile>(sums + offset_of(kTile), kStride, Caching::kept);
    amx_.template zero<kTile>();
  }

  Unit& amx_;
  std::byte* unstored_ = nullptr;
};

}  // namespace ommat::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
