// What happens to a linear layer's sums on their way out: scales, bias, activation and residual.
#if defined(OMMAT_EPILOGUE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef OMMAT_EPILOGUE_INL_H
#undef OMMAT_EPILOGUE_INL_H
#else
#define OMMAT_EPILOGUE_INL_H
#endif

#include "kernels/formats-inl.h"
#include "kernels/linear.h"

HWY_BEFORE_NAMESPACE();
namespace ommat::HWY_NAMESPACE {

HWY_INLINE FloatVector clamp(FloatVector x, Bounds bounds) {
  return hn::Clamp(x, hn::Set(df, bounds.least), hn::Set(df, bounds.most));
}

// x times the logistic function of y, given -y log2(e).
template <Accuracy kAccuracy>
HWY_INLINE FloatVector times_logistic(FloatVector x, FloatVector exponent) {
  const FloatVector divisor =
      hn::Add(hn::Set(df, 1), power_of_two<kAccuracy>(hn::Min(exponent, hn::Set(df, -kLeastExponent))));
  // AVX-512's reciprocal has 14 bits, and its division takes longer than all the rest.
  if constexpr (kAccuracy == Accuracy::rough && HWY_TARGET == HWY_AVX3) {
    return hn::Mul(x, hn::ApproximateReciprocal(divisor));
  }
  return hn::Div(x, divisor);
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

// Sums come as rows of a panel's width, for the output rows from `first` on.
template <typename Sum>
class Epilogue {
 public:
  Epilogue(const Weights& weights, const float* row_scales, Matrix out, Finish finish)
      : weights_(weights), row_scales_(row_scales), out_(out), finish_(finish) {
    const bool is_plain =
        weights.join == Join::side_by_side && !weights.output_bounds && !weights.soft_cap && finish != Finish::multiply;
    plain_panels_ = is_plain ? out.cols / kPanelColumns : 0;
  }

  HWY_INLINE void prefetch(std::size_t panel, std::size_t first, std::size_t rows) const {
    for (std::size_t i = 0; panel < plain_panels_ && i < 2 * rows; ++i) {
      __builtin_prefetch(out_.row(first + i / 2) + panel * kPanelColumns + i % 2 * kLanes);
    }
  }

  HWY_NOINLINE void apply(const Sum* sums, std::size_t panel, std::size_t first, std::size_t rows) const {
    const Results results(*this, sums, panel, first);
    if (panel >= plain_panels_) return apply_any(results, panel, first, rows);
    const Matrix to = out_.row_range(first, rows).col_range(panel * kPanelColumns, kPanelColumns);
    if (finish_ == Finish::store) return apply_plain<Finish::store>(results, to);
    if (finish_ == Finish::add) return apply_plain<Finish::add>(results, to);
    apply_plain<Finish::gelu_tanh>(results, to);
  }

 private:
  static constexpr Accuracy kAccuracy = std::is_same_v<Sum, float> ? Accuracy::full : Accuracy::rough;

  // x W' + bias
  struct Results {
    HWY_INLINE Results(const Epilogue& epilogue, const Sum* raw, std::size_t panel, std::size_t first)
        : sums(raw), row_scales(epilogue.row_scales_ + first) {
      OMMAT_UNROLL for (std::size_t half = 0; half < 2; ++half) {
        scales[half] = load(epilogue.weights_.scales + panel * kPanelColumns + half * kLanes);
        bias[half] = load(epilogue.weights_.bias + panel * kPanelColumns + half * kLanes);
      }
    }

    [[nodiscard]] HWY_INLINE FloatVector at(std::size_t row, std::size_t half) const {
      const FloatVector sum = as_floats(hn::Load(hn::Rebind<Sum, Floats>(), sums + (2 * row + half) * kLanes));
      return hn::MulAdd(hn::Mul(sum, scales[half]), hn::Set(df, row_scales[row]), bias[half]);
    }

    FloatVector scales[2];
    FloatVector bias[2];
    const Sum* sums;
    const float* row_scales;
  };

  // The common cases of apply_any, with identical results and no branch.
  template <Finish kFinish>
  static HWY_INLINE void apply_plain(const Results& results, Matrix to) {
    for (std::size_t r = 0; r < to.rows; ++r) {
      OMMAT_UNROLL for (std::size_t half = 0; half < 2; ++half) {
        FloatVector value = results.at(r, half);
        if constexpr (kFinish == Finish::add) value = hn::Add(value, load(to.row(r) + half * kLanes));
        if constexpr (kFinish == Finish::gelu_tanh) value = gelu_tanh<kAccuracy>(value);
        store(value, to.row(r) + half * kLanes);
      }
    }
  }

  HWY_INLINE void apply_any(const Results& results, std::size_t panel, std::size_t first, std::size_t rows) const {
    const auto put = [&](FloatVector value, std::size_t r, std::size_t column) HWY_ATTR {
      if (column >= out_.cols) return;
      float* to = out_.row(first + r) + column;
      if (weights_.output_bounds) value = clamp(value, *weights_.output_bounds);
      if (weights_.soft_cap) value = soft_cap(value, *weights_.soft_cap);
      if (finish_ == Finish::multiply) value = hn::Mul(value, load(to, out_.cols - column));
      if (finish_ == Finish::add) value = hn::Add(value, load(to, out_.cols - column));
      if (finish_ == Finish::gelu_tanh) value = gelu_tanh<kAccuracy>(value);
      store(value, to, out_.cols - column);
    };
    for (std::size_t r = 0; r < rows; ++r) {
      if (weights_.join == Join::swiglu) {
        put(hn::Mul(silu<kAccuracy>(results.at(r, 0)), results.at(r, 1)), r, panel * kLanes);
      } else {
        put(results.at(r, 0), r, panel * kPanelColumns);
        put(results.at(r, 1), r, panel * kPanelColumns + kLanes);
      }
    }
  }

  const Weights weights_;
  const float* row_scales_;
  const Matrix out_;
  const Finish finish_;
  std::size_t plain_panels_ = 0;
};

// One call of a linear layer, as its tasks see it.
template <typename Sum>
struct Product {
  const KernelSet& kernels;
  const Weights& weights;
  std::size_t depth;
  std::byte* rows;  // the quantised inputs
  Epilogue<Sum> epilogue;
};

// A block of rows by a run of panels.
struct ProductTask {
  std::size_t first_row, end_row;
  std::size_t first_panel, end_panel;
};

}  // namespace ommat::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
