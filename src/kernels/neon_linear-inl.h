// Linear layers on Arm's dot products, which multiply only bytes. A 16-bit value is split into two signed bytes, and
// the parts' products add up, modulo 2^32, to the sum that the portable kernels form.
//
// A step is eight inputs. In a panel it is four vectors of two columns each, and quantised rows lie in pairs, so that a
// step of two rows is one vector. That is what smmla takes, and sdot reads the same.
#if defined(OMMAT_NEON_LINEAR_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef OMMAT_NEON_LINEAR_INL_H
#undef OMMAT_NEON_LINEAR_INL_H
#else
#define OMMAT_NEON_LINEAR_INL_H
#endif

#include "kernels/epilogue-inl.h"
#include "kernels/grouped_formats-inl.h"

#if HWY_ARCH_ARM_A64
HWY_BEFORE_NAMESPACE();
namespace ommat::HWY_NAMESPACE {

inline constexpr std::size_t kNeonStep = 8;
inline constexpr std::size_t kNeonStepBytes = kNeonStep * kPanelColumns;  // of a panel
inline constexpr std::size_t kPairBytes = 2 * kNeonStep;                  // of a step of two rows
using StepWeights = IntVector[4];

template <typename Format>
inline constexpr bool kHasNeonProduct = std::is_same_v<Format, Int8> || std::is_base_of_v<Int16, Format>;

// One row times two columns. A column's sum is spread over two lanes.
struct Sdot {
  static constexpr std::size_t kRows = 1;

  static HWY_INLINE IntVector inputs(const std::byte* from) {
    // Left to itself, GCC takes them through a general register.
    IntVector twice;
    asm("ld1r {%0.2d}, %1" : "=w"(twice.raw) : "Q"(*reinterpret_cast<const std::byte(*)[kNeonStep]>(from)));
    return twice;
  }
  static HWY_INLINE IntVector add(IntVector x, IntVector weights, IntVector sum) {
    return add_signed_quads(x, weights, sum);
  }
  static HWY_INLINE IntVector four_columns(IntVector a, IntVector b, std::size_t /*row*/) {
    return IntVector(vpaddq_s32(a.raw, b.raw));
  }
};

// Two rows times two columns.
struct Smmla {
  static constexpr std::size_t kRows = 2;

  static HWY_INLINE IntVector inputs(const std::byte* from) { return load_as(di, from); }
  static HWY_INLINE IntVector add(IntVector x, IntVector weights, IntVector sum) {
    asm(OMMAT_NEON_EXTENSIONS "smmla %0.4s, %1.16b, %2.16b" : "+w"(sum.raw) : "w"(x.raw), "w"(weights.raw));
    return sum;
  }
  static HWY_INLINE IntVector four_columns(IntVector a, IntVector b, std::size_t row) {
    return row == 0 ? hn::ConcatLowerLower(di, b, a) : hn::ConcatUpperUpper(di, b, a);
  }
};

// The sums of one unit's rows, for a whole panel.
template <typename Unit>
struct NeonSums {
  IntVector at[4] = {hn::Zero(di), hn::Zero(di), hn::Zero(di), hn::Zero(di)};

  HWY_INLINE void add(const std::byte* inputs, const StepWeights& weights) {
    const IntVector x = Unit::inputs(inputs);
    OMMAT_UNROLL for (std::size_t v = 0; v < 4; ++v) at[v] = Unit::add(x, weights[v], at[v]);
  }
  // What has been summed so far was of high bytes.
  HWY_INLINE void shift() { OMMAT_UNROLL for (IntVector& sum : at) sum = hn::ShiftLeft<8>(sum); }
  // The `i`th vector of the rows' sums, in the epilogue's order.
  [[nodiscard]] HWY_INLINE IntVector result(std::size_t i) const {
    return Unit::four_columns(at[i % 2 * 2], at[i % 2 * 2 + 1], i / 2);
  }
};

// Sixteen values of at most 32,639, each as high x 256 + low.
struct SplitShorts {
  HWY_INLINE explicit SplitShorts(const std::byte* from) {
    const SignedBytes bytes;
    const ShortVector a = load_as(ds, from);
    const ShortVector b = load_as(ds, from + sizeof a);
    const ShortVector half = hn::Set(ds, 128);
    high = hn::ConcatOdd(bytes, hn::BitCast(bytes, hn::Add(b, half)), hn::BitCast(bytes, hn::Add(a, half)));
    low = hn::ConcatEven(bytes, hn::BitCast(bytes, b), hn::BitCast(bytes, a));
  }

  hn::Vec<SignedBytes> high;
  hn::Vec<SignedBytes> low;
};
static_assert(kInt16Peak <= 32'639 && kInputNorm <= 32'639);

// Joins steps that hold kBytes of each column into one that holds eight.
template <std::size_t kBytes>
HWY_INLINE void join_steps(std::byte* steps) {
  if constexpr (kBytes == 2) {
    hn::StoreInterleaved4(load_as(ds, steps), load_as(ds, steps + 16), load_as(ds, steps + 32), load_as(ds, steps + 48),
                          ds, reinterpret_cast<std::int16_t*>(steps));
  } else {
    const StepWeights old = {load_as(di, steps), load_as(di, steps + 16), load_as(di, steps + 32),
                             load_as(di, steps + 48)};
    hn::StoreInterleaved2(old[0], old[2], di, reinterpret_cast<std::int32_t*>(steps));
    hn::StoreInterleaved2(old[1], old[3], di, reinterpret_cast<std::int32_t*>(steps + 32));
  }
}

// Brings a panel that Format has packed into the order above, in place. Int16 gets a step of high bytes, then one of
// low.
template <typename Format>
void arrange_for_neon(std::byte* panel, std::size_t depth) {
  std::byte* const end = panel + Format::panel_bytes(depth);
  if constexpr (std::is_same_v<Format, Int8>) {
    for (std::byte* at = panel + Int8::kStartBytes; at < end; at += kNeonStepBytes) join_steps<4>(at);
  } else if constexpr (std::is_same_v<Format, Int16>) {
    for (std::byte* at = panel; at < end; at += 2 * kNeonStepBytes) {
      const SplitShorts parts[4] = {SplitShorts(at), SplitShorts(at + 32), SplitShorts(at + 64), SplitShorts(at + 96)};
      auto* to = reinterpret_cast<std::int8_t*>(at);
      for (std::size_t i = 0; i < 4; ++i) {
        hn::StoreU(parts[i].high, SignedBytes(), to + 16 * i);
        hn::StoreU(parts[i].low, SignedBytes(), to + kNeonStepBytes + 16 * i);
      }
      join_steps<2>(at);
      join_steps<2>(at + kNeonStepBytes);
    }
  } else if constexpr (kIsGrouped<Format>) {
    for (std::byte* group = panel; group < end; group += Format::kGroupBytes) {
      for (std::size_t at = kPanelColumns; at < Format::kGroupBytes; at += kNeonStepBytes) {
        join_steps<std::is_same_v<Format, GroupedInt8> ? 2 : 4>(group + at);
      }
    }
  }
}

template <typename Format>
struct NeonMultiplier {
  using Sum = std::int32_t;
  // Six units of smmla, or twice six of sdot, fill 24 of the 32 registers with sums.
  static constexpr std::size_t kRows = 12;
  static constexpr std::size_t kBlockBytes = 192 * kKiB;
  static constexpr std::size_t kTasksPerThread = 32;
  static constexpr std::size_t row_bytes(std::size_t depth) { return Format::row_bytes(depth) + kCacheLine; }

  static float quantise_row(const Product<Sum>& product, std::size_t row, const float* x, float* work) {
    auto* plain = reinterpret_cast<std::byte*>(work + product.depth);
    std::byte* to = product.rows + offset_of(row, product.depth);
    if constexpr (kHasByteInputs) {
      const float scale = Int8::quantise_row(x, product.weights.inputs, plain, work, 0);
      for (std::size_t i = 0; i < product.depth; i += kNeonStep) std::memcpy(to + 2 * i, plain + i, kNeonStep);
      return scale;
    } else {
      const float scale = Int16::quantise_row(x, product.weights.inputs, plain, work);
      for (std::size_t i = 0; i < product.depth; i += 2 * kNeonStep, to += 2 * kInputStride) {
        const SplitShorts parts(plain + 2 * i);
        store_two_steps(parts.high, to);
        store_two_steps(parts.low, to + kPairBytes);
      }
      return scale;
    }
  }

  static void run(const Product<Sum>& product, ProductTask task, Scratch&) {
    HWY_ALIGN Sum sums[kRows * kPanelColumns];
    for (std::size_t panel = task.first_panel; panel < task.end_panel; ++panel) {
      const std::byte* values = product.weights.values + panel * Format::panel_bytes(product.depth);
      for (std::size_t first = task.first_row; first < task.end_row; first += kRows) {
        const std::size_t rows = overlap(first, kRows, task.end_row);
        const std::size_t paired = product.kernels.neon == Neon::i8mm ? rows / 2 * 2 : 0;
        const Tile tile{product.rows + offset_of(first, product.depth), values, product.depth, sums};
        product.epilogue.prefetch(panel, first, rows);
        if constexpr (kIsGrouped<Format>) {
          multiply_groups(tile, paired, rows);
        } else {
          multiply_rows<Smmla>(tile, 0, paired);
          multiply_rows<Sdot>(tile, paired, rows);
        }
        product.epilogue.apply(sums, panel, first, rows);
      }
    }
  }

 private:
  static constexpr bool kHasByteInputs = std::is_same_v<Format, Int8>;
  // A step of 16-bit inputs is a pair's high bytes, then its low ones.
  static constexpr std::size_t kInputStride = kHasByteInputs ? kPairBytes : 2 * kPairBytes;

  struct Tile {
    const std::byte* rows;
    const std::byte* panel;
    std::size_t depth;
    Sum* sums;
  };

  static constexpr std::size_t offset_of(std::size_t row, std::size_t depth) {
    return row / 2 * 2 * row_bytes(depth) + row % 2 * kNeonStep;
  }

  static HWY_INLINE void store_two_steps(hn::Vec<SignedBytes> bytes, std::byte* to) {
    if constexpr (std::is_same_v<Format, GroupedInt4>) {
      // The inputs whose codes are the low halves of a column's eight bytes, then those of the high halves.
      static constexpr std::int8_t kOrder[] = {0, 2, 1, 3, 8, 10, 9, 11, 4, 6, 5, 7, 12, 14, 13, 15};
      bytes = hn::TableLookupBytes(bytes, hn::LoadU(SignedBytes(), kOrder));
    }
    const hn::Half<SignedBytes> half;
    hn::StoreU(hn::LowerHalf(half, bytes), half, reinterpret_cast<std::int8_t*>(to));
    hn::StoreU(hn::UpperHalf(half, bytes), half, reinterpret_cast<std::int8_t*>(to + kInputStride));
  }

  template <typename Unit>
  static HWY_INLINE void multiply_rows(const Tile& tile, std::size_t row, std::size_t end) {
    for (; row + 6 * Unit::kRows <= end; row += 6 * Unit::kRows) multiply<Unit, 6>(tile, row);
    for (; row + 2 * Unit::kRows <= end; row += 2 * Unit::kRows) multiply<Unit, 2>(tile, row);
    if (row < end) multiply<Unit, 1>(tile, row);
  }

  // kCount units from row `first`, which is even unless it is the last.
  template <typename Unit, std::size_t kCount>
  static HWY_NOINLINE void multiply(const Tile& tile, std::size_t first) {
    NeonSums<Unit> sums[kCount];
    const std::size_t depth = tile.depth;
    const std::byte* rows = tile.rows + offset_of(first, depth);
    const auto add = [&](const std::byte* x, const std::byte* w) __attribute__((always_inline)) {
      HWY_UNROLL(1)
      for (std::size_t i = 0; i < depth; i += kNeonStep, x += kInputStride, w += Format::row_bytes(kNeonStepBytes)) {
        const StepWeights weights = {load_as(di, w), load_as(di, w + 16), load_as(di, w + 32), load_as(di, w + 48)};
        OMMAT_UNROLL for (std::size_t u = 0; u < kCount; ++u) sums[u].add(x + offset_of(u * Unit::kRows, depth),
                                                                          weights);
      }
    };
    if constexpr (kHasByteInputs) {
      add(rows, tile.panel + Int8::kStartBytes);
    } else {
      // High by high, high by low, low by high, low by low.
      HWY_UNROLL(1)
      for (std::size_t pass = 0; pass < 4; ++pass) {
        if (pass % 2 == 1) {
          OMMAT_UNROLL for (NeonSums<Unit>& unit : sums) unit.shift();
        }
        add(rows + pass / 2 * kPairBytes, tile.panel + pass % 2 * kNeonStepBytes);
      }
    }
    constexpr std::size_t kVectors = 2 * Unit::kRows;
    OMMAT_UNROLL for (std::size_t i = 0; i < kCount * kVectors; ++i) {
      hn::Store(sums[i / kVectors].result(i % kVectors), di, tile.sums + first * kPanelColumns + i * kLanes);
    }
  }

  // A group's values are multiplied as they are, and its multipliers go on the sums. They fill half of the registers
  // while each row passes, so the rows' sums stay in memory.
  struct Group {
    static constexpr std::size_t kSteps = kGroup / kNeonStep;
    StepWeights steps[kSteps];
    IntVector multipliers[2];

    HWY_INLINE explicit Group(const std::byte* from) {
      constexpr bool kHasCodes = std::is_same_v<Format, GroupedInt4>;
      const hn::Rebind<std::conditional_t<kHasCodes, std::int8_t, std::uint8_t>, Ints> narrow;
      multipliers[0] = hn::PromoteTo(di, load_as(narrow, from));
      multipliers[1] = hn::PromoteTo(di, load_as(narrow, from + kLanes));
      from += kPanelColumns;
      const UnsignedBytes bytes;
      OMMAT_UNROLL for (std::size_t v = 0; v < (kHasCodes ? 8 : 16); ++v) {
        if constexpr (kHasCodes) {
          const auto levels = hn::BitCast(bytes, hn::LoadU(SignedBytes(), GroupedInt4::kLevels));
          const auto codes = load_as(bytes, from + 16 * v);
          steps[v / 4 * 2][v % 4] = hn::BitCast(di, hn::TableLookupBytes(levels, hn::And(codes, hn::Set(bytes, 15))));
          steps[v / 4 * 2 + 1][v % 4] = hn::BitCast(di, hn::TableLookupBytes(levels, hn::ShiftRight<4>(codes)));
        } else {
          steps[v / 4][v % 4] = load_as(di, from + 16 * v);
        }
      }
    }

    template <typename Unit>
    HWY_INLINE void add_to(const std::byte* x, Sum* totals) const {
      NeonSums<Unit> sums;
      OMMAT_UNROLL for (std::size_t s = 0; s < kSteps; ++s) sums.add(x + s * kInputStride, steps[s]);
      sums.shift();
      x += kPairBytes;
      OMMAT_UNROLL for (std::size_t s = 0; s < kSteps; ++s) sums.add(x + s * kInputStride, steps[s]);
      OMMAT_UNROLL for (std::size_t i = 0; i < 2 * Unit::kRows; ++i, totals += kLanes) {
        hn::Store(hn::MulAdd(sums.result(i), multipliers[i % 2], hn::Load(di, totals)), di, totals);
      }
    }
  };

  static HWY_NOINLINE void multiply_groups(Tile tile, std::size_t paired, std::size_t rows) {
    std::fill_n(tile.sums, rows * kPanelColumns, 0);
    for (std::size_t i = 0; i < tile.depth; i += kGroup) {
      const std::byte* values = tile.panel + Format::panel_bytes(i);
      const std::byte* x = tile.rows + i / kNeonStep * kInputStride;
      for (std::size_t at = 0; at < Format::kGroupBytes; at += kCacheLine)
        __builtin_prefetch(values + kPrefetchBytes + at);
      const Group group(values);
      for (std::size_t r = 0; r < paired; r += 2) {
        group.template add_to<Smmla>(x + offset_of(r, tile.depth), tile.sums + r * kPanelColumns);
      }
      for (std::size_t r = paired; r < rows; ++r) {
        group.template add_to<Sdot>(x + offset_of(r, tile.depth), tile.sums + r * kPanelColumns);
      }
    }
  }
};

}  // namespace ommat::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif

#endif
