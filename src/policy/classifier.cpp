#include "policy/classifier.h"

#include <algorithm>
#include <cmath>

#include "policy/matrices.h"

namespace ommat {

std::vector<float> LinearClassifier::logits(Rows vectors) const {
  std::vector<float> result(vectors.size() * classes());
  auto matrix = matrices::of(result, classes());
  matrix.noalias() = matrices::of(vectors.values, width()) * matrices::of(weights, width()).transpose();
  matrix.rowwise() += matrices::of(biases, classes()).row(0);
  return result;
}

LinearClassifier LinearClassifier::plus(float factor, const LinearClassifier& other) const {
  LinearClassifier sum = *this;
  matrices::of(sum.weights, 1) += factor * matrices::of(other.weights, 1);
  matrices::of(sum.biases, 1) += factor * matrices::of(other.biases, 1);
  return sum;
}

std::vector<float> softmax_rows(std::vector<float> logits, std::size_t classes) {
  for (std::size_t first = 0; first < logits.size(); first += classes) {
    const std::span<float> row(&logits[first], classes);
    const float largest = std::ranges::max(row);
    float sum = 0;
    for (float& value : row) sum += value = std::exp(value - largest);
    for (float& value : row) value /= sum;
  }
  return logits;
}

std::size_t likeliest(std::span<const float> values) {
  return static_cast<std::size_t>(std::ranges::max_element(values) - values.begin());
}

float margin_of(std::span<const float> probabilities) {
  float first = 0;
  float second = 0;
  for (const float probability : probabilities) {
    second = std::max(second, std::min(first, probability));
    first = std::max(first, probability);
  }
  return first - second;
}

}  // namespace ommat
