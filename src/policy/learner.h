#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "policy/classifier.h"

// Learns a job's choices from embeddings and a few labels, starting from prior predictions.
//
// A prior is one opinion about an item, as a logit or log-probability for each class: the zero-shot classifier's, or a
// model's answer. An item has one or more, which lie end to end, and zeros stand for no opinion.
namespace ommat {

// Callers give the learner no more examples than this, which bounds its time and memory.
inline constexpr std::size_t kMaxLearnedExamples = 8'192;
// Enough vectors of a collection to tell how it is spread.
inline constexpr std::size_t kCollectionSample = 2'048;

struct Example {
  std::vector<float> vector;
  std::vector<float> priors;
  std::vector<float> target;  // a probability for each class
  float weight = 1;
};

// The target of a label that is certain.
std::vector<float> certain_target(std::size_t choice, std::size_t classes);

// A prior from an answer's probabilities. It is bounded, so that examples can overrule even a certain answer.
std::vector<float> prior_of(std::span<const float> probabilities);

// The factor, from 0 to 1, with which a lone prior best explains the targets. It is near 0 for a prior that is noise.
float trust_in_prior(std::span<const Example> examples);

struct LearnedClassifier {
  std::vector<float> trust;  // the factor of each prior
  LinearClassifier correction;

  // A row for each vector, and `priors` has as many. A large collection goes through a block at a time.
  [[nodiscard]] std::vector<float> logits(Rows vectors, Rows priors) const;
  [[nodiscard]] std::vector<float> probabilities(Rows vectors, Rows priors) const;

  [[nodiscard]] std::vector<float> logits(const Example& example) const;
};

// Fits that each leave out a share of the examples.
struct CrossValidation {
  std::vector<LearnedClassifier> folds;

  // The fit that did not see the example at that place.
  [[nodiscard]] const LearnedClassifier& without(std::size_t place) const { return folds[place % folds.size()]; }

  // Scales a fit on all the examples, so that its probabilities are as sure as the held-out answers deserve.
  [[nodiscard]] LearnedClassifier calibrate(LearnedClassifier classifier, std::span<const Example> examples) const;
};

// Logistic regression on the embedding and the priors. With few examples it stays near the priors, and it assumes
// nothing about the classes' shares. The same examples in the same order give the same classifier.
class Learner {
 public:
  // `trust` has the factor that each prior starts with, such as 1 for the present answer and 0 for a second opinion.
  // `collection` is what will be classified, or an even sample of it, and need not outlive the call.
  Learner(std::size_t classes, std::vector<float> trust, Rows collection);

  // With no examples it follows the priors. `anchors` are examples that cross-validation never leaves out.
  [[nodiscard]] LearnedClassifier fit(std::span<const Example> examples, std::span<const Example> anchors = {}) const;
  [[nodiscard]] CrossValidation cross_validate(std::span<const Example> examples,
                                               std::span<const Example> anchors = {}) const;

 private:
  [[nodiscard]] LearnedClassifier fit_each(const std::vector<const Example*>& examples) const;

  std::size_t classes_;
  std::vector<float> trust_;
  std::vector<float> centre_;
  float radius_ = 1;
};

}  // namespace ommat
