#include "policy/revision.h"

#include <algorithm>
#include <cmath>

namespace ommat {

std::optional<LearnedClassifier> revise_answers(const Learner& learner, std::span<const Example> checks,
                                                std::vector<Example> unchecked) {
  constexpr std::ptrdiff_t kLeastCorrections = 2;
  constexpr float kAnchorWeight = 16;  // of all together, in checks

  const std::size_t classes = checks.empty() ? 0 : checks.front().target.size();
  const auto present = [classes](const Example& item) { return std::span(item.priors).first(classes); };
  const auto was_right = [&](const Example& check) { return likeliest(present(check)) == likeliest(check.target); };
  const std::ptrdiff_t corrections = std::ssize(checks) - std::ranges::count_if(checks, was_right);
  if (corrections < kLeastCorrections) return std::nullopt;

  // Corrections alone would teach that every answer is wrong. The fewer the confirmations, the more the unchecked
  // answers stand in for them. The power is high, since these also hold on to the wrong answers.
  const float corrected = static_cast<float>(corrections) / static_cast<float>(checks.size());
  for (Example& anchor : unchecked) {
    anchor.target = softmax_rows({present(anchor).begin(), present(anchor).end()}, classes);
    anchor.weight = kAnchorWeight * std::pow(corrected, 4.0F) / static_cast<float>(unchecked.size());
  }

  const CrossValidation validation = learner.cross_validate(checks, unchecked);
  std::ptrdiff_t gain = corrections;
  for (std::size_t i = 0; i < checks.size(); ++i) {
    if (likeliest(validation.without(i).logits(checks[i])) != likeliest(checks[i].target)) --gain;
  }
  if (gain <= 0) return std::nullopt;
  return validation.calibrate(learner.fit(checks, unchecked), checks);
}

float doubt_about(std::size_t label, std::span<const float> probabilities) {
  float best_other = 0;
  for (std::size_t i = 0; i < probabilities.size(); ++i) {
    if (i != label) best_other = std::max(best_other, probabilities[i]);
  }
  return best_other - probabilities[label];
}

}  // namespace ommat
