#include "base/embedder.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>

#include "base/error.h"

namespace ommat {

Embedding unit_vector(std::span<const float> values) {
  const auto square = [](double value) { return value * value; };
  const double length = std::sqrt(std::transform_reduce(values.begin(), values.end(), 0.0, std::plus(), square));
  if (!std::isnormal(length)) {
    throw failure("the model gives a vector of length {}; its weights may be damaged, so get a new copy", length);
  }
  Embedding unit(values.size());
  std::ranges::transform(values, unit.begin(), [length](double value) { return static_cast<float>(value / length); });
  return unit;
}

Embedding mean_embedding(std::span<const Embedding> vectors) {
  Embedding sum = vectors.front();
  if (vectors.size() == 1) return sum;
  for (const Embedding& vector : vectors.subspan(1)) std::ranges::transform(sum, vector, sum.begin(), std::plus());
  return unit_vector(sum);
}

}  // namespace ommat
