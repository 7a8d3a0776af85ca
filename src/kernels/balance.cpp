#include "kernels/balance.h"

#include <algorithm>
#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/balance.cpp"
#include <hwy/foreach_target.h>

#include "kernels/quantise-inl.h"

HWY_BEFORE_NAMESPACE();
namespace ommat::HWY_NAMESPACE {

// Each row counts alike, since each is quantised with a scale of its own. A row of zeros or with a NaN does not count.
void add_unit_squares(const float* row, std::span<float> sums) {
  const float norm = l2_norm(row, sums.size());
  if (!(norm > kLeastScale && std::isfinite(norm))) return;
  const FloatVector inverse = hn::Set(df, 1 / norm);
  for_each_vector(sums.size(), [&](std::size_t i, std::size_t count) HWY_ATTR {
    const FloatVector unit = hn::Mul(load(row + i, count), inverse);
    store(hn::MulAdd(unit, unit, load(&sums[i], count)), &sums[i], count);
  });
}

}  // namespace ommat::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace ommat {

HWY_EXPORT(add_unit_squares);

namespace {

// Against the median column. Raising a column only shrinks an input, so it is done more readily than lowering one.
constexpr float kSmallColumn = 0.25F;
constexpr float kLargeColumn = 8;
constexpr float kLargestFactor = 0x1p16F;

// With fewer rows, a column can be small by chance.
constexpr std::size_t kLeastRows = 16;
constexpr std::size_t kSampledRows = 64;
// Fixed, so that the sums do not depend on the number of threads.
constexpr std::size_t kParts = 16;

// Of every `stride`th row.
std::vector<float> column_squares(Compute& compute, std::span<const LayerTensors> layers, std::size_t stride) {
  const std::size_t columns = layers.front().weight.cols;
  const Matrix parts = compute.shared().padded_matrix(kParts, columns);
  compute.for_each(kParts, [&](std::size_t part, Scratch& scratch) {
    auto* row = scratch.get<float>(columns);
    const std::span<float> sums(parts.row(part), columns);
    std::ranges::fill(sums, 0.0F);
    for (const LayerTensors& layer : layers) {
      const std::size_t taken = divide_up(layer.weight.rows, stride);
      for (std::size_t i = taken * part / kParts; i < taken * (part + 1) / kParts; ++i) {
        layer.weight.read_row(i * stride, row);
        HWY_DYNAMIC_DISPATCH(add_unit_squares)(row, sums);
      }
    }
  });
  std::vector<float> squares(columns);
  for (std::size_t part = 0; part < kParts; ++part) {
    for (std::size_t c = 0; c < columns; ++c) squares[c] += parts.row(part)[c];
  }
  return squares;
}

std::vector<float> factors_for(const std::vector<float>& squares) {
  std::vector<float> factors = squares;
  const auto middle = factors.begin() + std::ssize(factors) / 2;
  std::ranges::nth_element(factors, middle);
  const float median = *middle;
  if (median == 0) return {};
  std::ranges::transform(squares, factors.begin(), [&](float square) {
    const float size = std::clamp(std::sqrt(square / median), 1 / kLargestFactor, kLargestFactor);
    return size < kSmallColumn || size > kLargeColumn ? 1 / size : 1;
  });
  if (std::ranges::count(factors, 1.0F) == std::ssize(factors)) factors.clear();
  return factors;
}

}  // namespace

std::vector<float> balancing_factors(Compute& compute, std::span<const LayerTensors> layers) {
  std::size_t rows = 0;
  for (const LayerTensors& layer : layers) rows += layer.weight.rows;
  if (rows < kLeastRows) return {};
  // A sample shows that most layers have no outlier. It cannot give the factors: it may miss a column's large weights.
  if (factors_for(column_squares(compute, layers, divide_up(rows, kSampledRows))).empty()) return {};
  return factors_for(column_squares(compute, layers, 1));
}

}  // namespace ommat
#endif
