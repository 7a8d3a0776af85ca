#pragma once

#include <cstddef>
#include <span>
#include <vector>

namespace ommat {

// Rows of equal width, one after another. It does not own them.
struct Rows {
  std::span<const float> values;
  std::size_t width = 1;

  [[nodiscard]] std::size_t size() const { return values.size() / width; }
  [[nodiscard]] std::span<const float> operator[](std::size_t row) const { return values.subspan(row * width, width); }
};

// Turns an embedding into a logit for each class. Zero-shot answers are one, and so is whatever the learner makes.
struct LinearClassifier {
  std::vector<float> weights;  // a row for each class
  std::vector<float> biases;

  [[nodiscard]] std::size_t classes() const { return biases.size(); }
  [[nodiscard]] std::size_t width() const { return weights.size() / classes(); }

  // A row of classes() for each vector. A large collection goes through a block at a time.
  [[nodiscard]] std::vector<float> logits(Rows vectors) const;

  // One whose logits are these plus `factor` times those of `other`.
  [[nodiscard]] LinearClassifier plus(float factor, const LinearClassifier& other) const;

  bool operator==(const LinearClassifier&) const = default;
};

// The probabilities of each row of logits.
std::vector<float> softmax_rows(std::vector<float> logits, std::size_t classes);

// The place of the largest value. Ties go to the first.
std::size_t likeliest(std::span<const float> values);

// How far the likeliest class leads the second: 0 for a tie, 1 for certainty.
float margin_of(std::span<const float> probabilities);

}  // namespace ommat
