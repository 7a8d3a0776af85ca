#include "kernels/linear.h"

#include <type_traits>
#include <utility>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/linear.cpp"
#include <hwy/foreach_target.h>

#include "kernels/grouped_formats-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ommat::HWY_NAMESPACE {

// A block of rounded rows stays in the second-level cache while the panels stream past it.
inline constexpr std::size_t kRowBlockBytes = 192 * kKiB;
inline constexpr std::size_t kRowsPerRounding = 16;

HWY_INLINE FloatVector clamp(FloatVector x, Bounds bounds) {
  return hn::Clamp(x, hn::Set(df, bounds.least), hn::Set(df, bounds.most));
}

// x times the logistic function of y, given -y log2(e).
template <Accuracy kAccuracy>
HWY_INLINE FloatVector times_logistic(FloatVector x, FloatVector exponent) {
  return hn::Div(x, hn::Add(hn::Set(df, 1), power_of_two<kAccuracy>(hn::Min(exponent, hn::Set(df, -kLeastExponent)))));
}

template <Accuracy kAccuracy>
HWY_INLINE FloatVector silu(FloatVector x) {
  return times_logistic<kAccuracy>(x, hn::Mul(x, hn::Set(df, -kLog2E)));
}

// (1 + tanh u) / 2 is the logistic function of 2u.
template <Accuracy kAccuracy>
HWY_INLINE FloatVector gelu_tanh(FloatVector x) {
  constexpr float kLinear = -2 * 0.7978845608028654F * kLog2E;
  const FloatVector slope = hn::MulAdd(hn::Mul(x, x), hn::Set(df, kLinear * 0.044715F), hn::Set(df, kLinear));
  return times_logistic<kAccuracy>(x, hn::Mul(x, slope));
}

HWY_INLINE FloatVector soft_cap(FloatVector x, float cap) {
  const FloatVector exponent = hn::Mul(x, hn::Set(df, -2 * kLog2E / cap));
  return hn::Sub(times_logistic<Accuracy::full>(hn::Set(df, 2 * cap), exponent), hn::Set(df, cap));
}

template <typename Format>
class Product {
 public:
  Product(const Weights& weights, Matrix out, Finish finish)
      : weights_(weights), out_(out), finish_(finish), depth_(depth_of(weights.inputs)) {}

  void run(Compute& compute, ConstMatrix x) {
    const std::size_t scales_bytes = round_up(x.rows * sizeof(float), kCacheLine);
    auto* memory = compute.shared().get<std::byte>(scales_bytes + x.rows * row_bytes());
    row_scales_ = reinterpret_cast<float*>(memory);
    rows_ = memory + scales_bytes;
    compute.for_each(divide_up(x.rows, kRowsPerRounding), [&](std::size_t task, Scratch& scratch) HWY_ATTR {
      for (std::size_t row = task * kRowsPerRounding; row < std::min(x.rows, (task + 1) * kRowsPerRounding); ++row) {
        row_scales_[row] = Format::round_row(within_bounds(x.row(row), scratch), x.cols, rows_ + row * row_bytes());
      }
    });

    const std::size_t tiles = divide_up(x.rows, kTileRows);
    const std::size_t blocks = std::min(tiles, divide_up(x.rows * row_bytes(), kRowBlockBytes));
    // Many short tasks even out the threads. A few rows are bound by memory, which likes one long run a thread.
    const std::size_t tasks_wanted = compute.threads() * std::min<std::size_t>(divide_up(tiles, 2), 32);
    const std::size_t runs = std::min(weights_.panels, divide_up(tasks_wanted, blocks));
    compute.for_each(blocks * runs, [&](std::size_t task, Scratch& scratch) HWY_ATTR {
      const std::size_t block = task / runs;
      const std::size_t run = task % runs;
      const std::size_t first = tiles * block / blocks * kTileRows;
      const std::size_t end = std::min(x.rows, tiles * (block + 1) / blocks * kTileRows);
      for (std::size_t p = weights_.panels * run / runs; p < weights_.panels * (run + 1) / runs; ++p) {
        multiply_panel(p, first, end, scratch);
      }
    });
  }

 private:
  // A line of padding keeps rows of a power-of-two length from meeting in the same cache sets.
  [[nodiscard]] std::size_t row_bytes() const { return round_up(Format::row_bytes(depth_), kCacheLine) | kCacheLine; }

  const float* within_bounds(const float* x, Scratch& scratch) const {
    if (!weights_.input_bounds) return x;
    auto* clamped = scratch.get<float>(weights_.inputs);
    for_each_vector(weights_.inputs, [&](std::size_t i, std::size_t count) HWY_ATTR {
      store(clamp(load(x + i, count), *weights_.input_bounds), clamped + i, count);
    });
    return clamped;
  }

  void multiply_panel(std::size_t panel, std::size_t first, std::size_t end, Scratch& scratch) const {
    const std::byte* values = weights_.values + panel * Format::panel_bytes(depth_);
    if constexpr (std::is_base_of_v<Grouped<Format>, Format>) {
      if (end - first > kTileRows) {
        auto* wide = scratch.get<std::byte>(Int16::panel_bytes(depth_));
        Format::widen(values, depth_, wide);
        return multiply_rows<Int16>(panel, wide, first, end);
      }
    }
    multiply_rows<Format>(panel, values, first, end);
  }

  template <typename PanelFormat>
  void multiply_rows(std::size_t panel, const std::byte* values, std::size_t first, std::size_t end) const {
    const float* scales = weights_.scales + panel * kPanelColumns;
    HWY_ALIGN float sums[kTileRows * kPanelColumns];
    TileProduct tile{nullptr, row_bytes(), values, scales, depth_, sums, kPanelColumns};
    // The last few tiles fetch the next panel between them. Eight rows go as four and four, which both keep the
    // multipliers busy.
    const std::byte* next = weights_.values + (panel + 1) * Format::panel_bytes(depth_);
    const std::size_t fetchers = Format::panel_bytes(depth_) / upcoming_bytes(depth_);
    const bool is_plain = weights_.join == Join::side_by_side && (panel + 1) * kPanelColumns <= out_.cols &&
                          !weights_.output_bounds && !weights_.soft_cap && finish_ != Finish::multiply;
    for (std::size_t row = first, left = divide_up(end - first, kTileRows); left > 0; --left) {
      const std::size_t rows = divide_up(end - row, left);
      tile.rows = rows_ + row * row_bytes();
      if (left <= fetchers) tile.upcoming = std::exchange(next, next + upcoming_bytes(depth_));
      for (std::size_t i = 0; is_plain && i < 2 * rows; ++i) {
        hwy::Prefetch(out_.row(row + i / 2) + panel * kPanelColumns + i % 2 * kLanes);
      }
      multiply<PanelFormat>(rows, tile);
      if (!is_plain) {
        finish_tile(sums, panel, row, rows);
      } else if (finish_ == Finish::store) {
        finish_plain_tile<Finish::store>(sums, panel, row, rows);
      } else if (finish_ == Finish::add) {
        finish_plain_tile<Finish::add>(sums, panel, row, rows);
      } else {
        finish_plain_tile<Finish::gelu_tanh>(sums, panel, row, rows);
      }
      row += rows;
    }
  }

  // The common cases of finish_tile, with the same bits and no branch.
  template <Finish kFinish>
  HWY_INLINE void finish_plain_tile(const float* sums, std::size_t panel, std::size_t first, std::size_t rows) const {
    const std::size_t column = panel * kPanelColumns;
    const FloatVector bias[2] = {load(weights_.bias + column), load(weights_.bias + column + kLanes)};
    const Matrix to = out_.row_range(first, rows).col_range(column, kPanelColumns);
    const float* scales = row_scales_ + first;
    for (std::size_t r = 0; r < rows; ++r) {
      OMMAT_UNROLL for (std::size_t half = 0; half < 2; ++half) {
        FloatVector value = hn::MulAdd(load(sums + (2 * r + half) * kLanes), hn::Set(df, scales[r]), bias[half]);
        if constexpr (kFinish == Finish::add) value = hn::Add(value, load(to.row(r) + half * kLanes));
        if constexpr (kFinish == Finish::gelu_tanh) value = gelu_tanh<Format::kAccuracy>(value);
        store(value, to.row(r) + half * kLanes);
      }
    }
  }

  HWY_INLINE void finish_tile(const float* sums, std::size_t panel, std::size_t first, std::size_t rows) const {
    const auto result = [&](std::size_t r, std::size_t half) HWY_ATTR {
      const std::size_t column = panel * kPanelColumns + half * kLanes;
      const FloatVector scale = hn::Set(df, row_scales_[first + r]);
      return hn::MulAdd(load(sums + r * kPanelColumns + half * kLanes), scale, load(weights_.bias + column));
    };
    const auto put = [&](FloatVector value, std::size_t r, std::size_t column) HWY_ATTR {
      if (column >= out_.cols) return;
      float* to = out_.row(first + r) + column;
      if (weights_.output_bounds) value = clamp(value, *weights_.output_bounds);
      if (weights_.soft_cap) value = soft_cap(value, *weights_.soft_cap);
      if (finish_ == Finish::multiply) value = hn::Mul(value, load(to, out_.cols - column));
      if (finish_ == Finish::add) value = hn::Add(value, load(to, out_.cols - column));
      if (finish_ == Finish::gelu_tanh) value = gelu_tanh<Format::kAccuracy>(value);
      store(value, to, out_.cols - column);
    };
    for (std::size_t r = 0; r < rows; ++r) {
      if (weights_.join == Join::swiglu) {
        put(hn::Mul(silu<Format::kAccuracy>(result(r, 0)), result(r, 1)), r, panel * kLanes);
      } else {
        put(result(r, 0), r, panel * kPanelColumns);
        put(result(r, 1), r, panel * kPanelColumns + kLanes);
      }
    }
  }

  const Weights weights_;
  const Matrix out_;
  const Finish finish_;
  const std::size_t depth_;
  std::byte* rows_ = nullptr;
  float* row_scales_ = nullptr;
};

void run_linear(Compute& compute, ConstMatrix x, const Weights& weights, Matrix out, Finish finish) {
  with_format(weights.format,
              [&]<typename Format>(Format) HWY_ATTR { Product<Format>(weights, out, finish).run(compute, x); });
}

}  // namespace ommat::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ommat {

HWY_EXPORT(run_linear);

void linear(Compute& compute, ConstMatrix x, const Weights& weights, Matrix out, Finish finish) {
  if (x.rows != 0) HWY_DYNAMIC_DISPATCH(run_linear)(compute, x, weights, out, finish);
}

}  // namespace ommat
#endif
