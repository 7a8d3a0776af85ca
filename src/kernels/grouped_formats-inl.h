// The formats that keep few bits of a weight, for decoding, which is bound by memory.
#if defined(OMMAT_GROUPED_FORMATS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef OMMAT_GROUPED_FORMATS_INL_H
#undef OMMAT_GROUPED_FORMATS_INL_H
#else
#define OMMAT_GROUPED_FORMATS_INL_H
#endif

#include "kernels/byte_formats-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ommat::HWY_NAMESPACE {

inline constexpr std::size_t kGroup = 32;
inline constexpr std::size_t kPrefetchBytes = 2048;

// A weight is a small value times its group's whole multiplier. That product is an exact Int16 weight, so widening on
// the fly (for a few rows) and widening a panel first (for many) give the same sums. Format::for_each_step calls
// `body(at, left, right)` with the Int16 weights of each step, where `at` is the offset of their inputs in a row.
template <typename Format>
struct Grouped : Int16 {  // NOLINT(bugprone-crtp-constructor-accessibility): it has only static members
  static void widen(const std::byte* panel, std::size_t depth, std::byte* wide) {
    Format::for_each_step(panel, depth, [&](std::size_t at, ShortVector left, ShortVector right) HWY_ATTR {
      auto* to = reinterpret_cast<std::int16_t*>(wide + at * kPanelColumns);
      hn::StoreU(left, ds, to);
      hn::StoreU(right, ds, to + kPanelColumns);
    });
  }

  template <typename Dot, std::size_t kRows>
  static HWY_NOINLINE void multiply(const TileProduct& tile) {
    TileSums<IntVector, kRows> sums;
    Format::for_each_step(tile.panel, tile.depth, [&](std::size_t at, ShortVector left, ShortVector right) HWY_ATTR {
      step<Dot>(tile, at, left, right, sums);
    });
    sums.store_in(tile);
  }
};

template <typename Format>
inline constexpr bool kIsGrouped = std::is_base_of_v<Grouped<Format>, Format>;

struct GroupedInt8 : Grouped<GroupedInt8> {
  // A group's multipliers, then its values.
  static constexpr std::size_t kGroupBytes = (1 + kGroup) * kPanelColumns;
  static constexpr std::size_t panel_bytes(std::size_t depth) { return depth / kGroup * kGroupBytes; }

  static float pack_column(const float* w, std::size_t size, std::byte* panel, std::size_t column) {
    const float scale = column_scale(w, size);
    const float multiplier_per_peak = 1 / (scale * kInt8Peak);
    for (std::size_t first = 0; first < size; first += kGroup) {
      const std::size_t count = overlap(first, kGroup, size);
      // Rounds up. The order of the operands turns a NaN into 254.
      const int multiplier = 1 + static_cast<int>(std::min(254.0F, max_abs(w + first, count) * multiplier_per_peak));
      std::int8_t quantised[kGroup];
      quantise(w + first, count, scale * static_cast<float>(multiplier), quantised, kGroup);
      std::byte* group = panel + panel_bytes(first);
      group[column] = static_cast<std::byte>(multiplier);
      scatter_column<2>(quantised, kGroup / 2, group + kPanelColumns, column);
    }
    return scale;
  }

  static HWY_INLINE auto vectors_of(const std::byte* group, std::size_t half) {
    return [=, factors = multipliers(group + half * kLanes)](std::size_t step)
               HWY_ATTR { return hn::Mul(values(group + (1 + 2 * step + half) * kPanelColumns), factors); };
  }

  template <typename Body>
  static HWY_INLINE void for_each_step(const std::byte* panel, std::size_t depth, const Body& body) {
    for (std::size_t at = 0; at < row_bytes(depth);) {
      const ShortVector left = multipliers(panel);
      const ShortVector right = multipliers(panel + kLanes);
      panel += kPanelColumns;
      const std::byte* prefetch = panel + kPrefetchBytes;
      HWY_UNROLL(1)
      for (const std::size_t end = at + row_bytes(kGroup); at < end; at += 16) {
        prefetch_share<16>(prefetch);
        OMMAT_UNROLL for (std::size_t i = 0; i < 16; i += 4, panel += 2 * kPanelColumns) {
          body(at + i, hn::Mul(values(panel), left), hn::Mul(values(panel + kPanelColumns), right));
        }
      }
    }
  }

 private:
  static HWY_INLINE ShortVector multipliers(const std::byte* from) {
    const IntVector single = hn::PromoteTo(di, load_as(hn::Rebind<std::uint8_t, Ints>(), from));
    return hn::BitCast(ds, hn::Or(single, hn::ShiftLeft<16>(single)));
  }

  static HWY_INLINE ShortVector values(const std::byte* from) {
    return hn::PromoteTo(ds, load_as(hn::Rebind<std::int8_t, Shorts>(), from));
  }
};

// Four bits choose one of sixteen levels. The multiplier has a sign, so that a group's peak can take the longer side.
struct GroupedInt4 : Grouped<GroupedInt4> {
  // By Lloyd's algorithm on groups of nearly normal weights, with one level held at zero.
  static constexpr std::int8_t kLevels[16] = {-127, -99, -76, -59, -45, -32, -21, -10, 0, 10, 21, 32, 45, 61, 79, 107};
  // Multipliers to try, as shares of the one that puts the group's peak on the lowest level.
  static constexpr float kTrials[] = {0.99F, 0.93F, 1.05F, -1.16F};

  // A group's multipliers, then its codes: a 16-bit lane holds those of four steps.
  static constexpr std::size_t kGroupBytes = (1 + kGroup / 2) * kPanelColumns;
  static constexpr std::size_t panel_bytes(std::size_t depth) { return depth / kGroup * kGroupBytes; }

  // Quantising may raise a column's norm, which must stay too small to overflow a sum.
  static float pack_column(const float* w, std::size_t size, std::byte* panel, std::size_t column) {
    float scale = std::max(column_scale(w, size), max_abs(w, size) / (kInt8Peak * kInt8Peak));
    for (;; scale *= 1.1F) {
      float squares = 0;
      for (std::size_t first = 0; first < size; first += kGroup * kLanes) {
        const std::size_t count = overlap(first, kGroup * kLanes, size);
        Groups groups = {};
        for (std::size_t i = 0; i < count; ++i) groups[i % kGroup][i / kGroup] = w[first + i] * (1 / scale);
        squares += pack_groups(groups, divide_up(count, kGroup), panel + panel_bytes(first), column);
      }
      if (!(squares > 65'000.0F * 65'000.0F)) return scale;
    }
  }

  static HWY_INLINE auto vectors_of(const std::byte* group, std::size_t half) {
    return [=, factors = multipliers(group + half * kLanes)](std::size_t step) HWY_ATTR {
      const ShortVector codes = load_as(ds, group + (1 + step / 4 * 4 + 2 * half) * kPanelColumns);
      const ShortVector pairs = levels(step % 4 < 2 ? codes : hn::ShiftRight<4>(codes));
      return hn::MulHigh(step % 2 == 0 ? hn::ShiftLeft<8>(pairs) : high(pairs), factors);
    };
  }

  template <typename Body>
  static HWY_INLINE void for_each_step(const std::byte* panel, std::size_t depth, const Body& body) {
    for (std::size_t at = 0; at < row_bytes(depth);) {
      const ShortVector left = multipliers(panel);
      const ShortVector right = multipliers(panel + kLanes);
      panel += kPanelColumns;
      const std::byte* prefetch = panel + kPrefetchBytes;
      const auto two_steps = [&](std::size_t first, ShortVector a, ShortVector b) HWY_ATTR {
        body(first, hn::MulHigh(hn::ShiftLeft<8>(a), left), hn::MulHigh(hn::ShiftLeft<8>(b), right));
        body(first + 4, hn::MulHigh(high(a), left), hn::MulHigh(high(b), right));
      };
      HWY_UNROLL(1)
      for (const std::size_t end = at + row_bytes(kGroup); at < end; at += 16, panel += 4 * kPanelColumns) {
        prefetch_share<8>(prefetch);
        const ShortVector a = load_as(ds, panel);
        const ShortVector b = load_as(ds, panel + 2 * kPanelColumns);
        two_steps(at, levels(a), levels(b));
        two_steps(at + 8, levels(hn::ShiftRight<4>(a)), levels(hn::ShiftRight<4>(b)));
      }
    }
  }

 private:
  // With both factors in the high byte, the high half of their product is all of it.
  static HWY_INLINE ShortVector multipliers(const std::byte* from) {
    const IntVector single = hn::PromoteTo(di, load_as(hn::Rebind<std::uint8_t, Ints>(), from));
    return hn::BitCast(ds, hn::Or(hn::ShiftLeft<8>(single), hn::ShiftLeft<24>(single)));
  }

  static HWY_INLINE ShortVector levels(ShortVector codes) {
    const auto indices = hn::BitCast(SignedBytes(), hn::And(codes, hn::Set(ds, 0x0F0F)));
    return hn::BitCast(ds, hn::TableLookupBytes(hn::LoadDup128(SignedBytes(), kLevels), indices));
  }

  static HWY_INLINE ShortVector high(ShortVector pairs) { return hn::And(pairs, hn::Set(ds, -0x100)); }

  // A group in each lane, so that no search has to cross lanes.
  using Groups = float[kGroup][kLanes];

  // The level nearest to each of x, plus `per_code` times its code.
  static HWY_INLINE FloatVector nearest_level(FloatVector x, int per_code = 0) {
    FloatVector sum = hn::Set(df, kLevels[0]);
    OMMAT_UNROLL for (std::size_t i = 1; i < 16; ++i) {
      const auto is_past = hn::Gt(x, hn::Set(df, static_cast<float>(kLevels[i - 1] + kLevels[i]) / 2));
      sum = hn::MaskedAddOr(sum, is_past, sum, hn::Set(df, static_cast<float>(kLevels[i] - kLevels[i - 1] + per_code)));
    }
    return sum;
  }

  static HWY_INLINE FloatVector whole_multipliers(FloatVector exact) {
    return hn::CopySign(hn::Clamp(hn::Round(hn::Abs(exact)), hn::Set(df, 1), hn::Set(df, kInt8Peak)), exact);
  }

  // Each trial chooses levels, and least squares then fit the multiplier to them. The errors of large weights count for
  // more, since those tend to multiply large inputs.
  static HWY_INLINE FloatVector best_multipliers(const Groups& groups) {
    FloatVector peak = hn::Zero(df);
    for (const float* w : groups) peak = hn::IfThenElse(hn::Gt(hn::Abs(load(w)), hn::Abs(peak)), load(w), peak);
    const FloatVector least_importance = hn::MulAdd(hn::Mul(peak, peak), hn::Set(df, 0.125F), hn::Set(df, 1));
    FloatVector best = hn::Set(df, 1);
    FloatVector best_gain = hn::Zero(df);
    for (const float share : kTrials) {
      const FloatVector tried = whole_multipliers(hn::Mul(peak, hn::Set(df, share / kLevels[0])));
      const FloatVector inverse = hn::Div(hn::Set(df, 1), tried);
      FloatVector products = hn::Zero(df);
      FloatVector squares = hn::Set(df, 1);  // a group of zeros must not divide by zero
      for (const float* w : groups) {
        const FloatVector level = nearest_level(hn::Mul(load(w), inverse));
        const FloatVector weighted = hn::Mul(level, hn::MulAdd(load(w), load(w), least_importance));
        products = hn::MulAdd(weighted, load(w), products);
        squares = hn::MulAdd(weighted, level, squares);
      }
      const FloatVector fitted = whole_multipliers(hn::Div(products, squares));
      const FloatVector gain = hn::Mul(fitted, hn::NegMulAdd(fitted, squares, hn::Add(products, products)));
      const auto is_better = hn::Gt(gain, best_gain);
      best = hn::IfThenElse(is_better, fitted, best);
      best_gain = hn::IfThenElse(is_better, gain, best_gain);
    }
    return best;
  }

  // Writes the first `count` groups. Returns the sum of the squares of the weights as they are kept.
  static float pack_groups(const Groups& groups, std::size_t count, std::byte* to, std::size_t column) {
    const FloatVector multipliers = best_multipliers(groups);
    const FloatVector inverse = hn::Div(hn::Set(df, 1), multipliers);
    FloatVector squares = hn::Zero(df);
    std::int32_t words[kGroup / 4][kLanes] = {};
    for (std::size_t i = 0; i < kGroup; ++i) {
      const FloatVector both = nearest_level(hn::Mul(load(groups[i]), inverse), 256);
      const FloatVector code = hn::Round(hn::Mul(both, hn::Set(df, 1.0F / 256)));
      const FloatVector kept = hn::Mul(hn::NegMulAdd(code, hn::Set(df, 256), both), multipliers);
      squares = hn::MulAdd(kept, kept, squares);
      constexpr int kShiftOfStep[] = {0, 8, 4, 12};
      std::int32_t* word = words[i / 8 * 2 + i % 2];
      const IntVector shifted = hn::ShiftLeftSame(hn::ConvertTo(di, code), kShiftOfStep[i / 2 % 4]);
      hn::StoreU(hn::Or(hn::LoadU(di, word), shifted), di, word);
    }
    std::int32_t whole[kLanes];
    hn::StoreU(hn::ConvertTo(di, multipliers), di, whole);
    for (std::size_t group = 0; group < count; ++group, to += kGroupBytes) {
      to[column] = static_cast<std::byte>(whole[group]);
      std::uint16_t lanes[kGroup / 4];
      for (std::size_t i = 0; i < kGroup / 4; ++i) lanes[i] = static_cast<std::uint16_t>(words[i][group]);
      scatter_column<4>(lanes, kGroup / 8, to + kPanelColumns, column);
    }
    return hn::ReduceSum(df, squares);
  }
};

// Calls `body` with a value of the type that stands for `format`.
template <typename Body>
void with_format(WeightFormat format, const Body& body) {
  switch (format) {
    case WeightFormat::f32:
      return body(F32());
    case WeightFormat::f16:
      return body(F16());
    case WeightFormat::int16:
      return body(Int16());
    case WeightFormat::grouped_int8:
      return body(GroupedInt8());
    case WeightFormat::grouped_int4:
      return body(GroupedInt4());
    case WeightFormat::int8:
      return body(Int8());
    case WeightFormat::bounded_int8:
      return body(BoundedInt8());
  }
}

}  // namespace ommat::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
