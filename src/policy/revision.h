#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <vector>

#include "policy/learner.h"

// What true labels say about answers, or labels, that a set has already.
namespace ommat {

// Enough unchecked items to hold the present answers in place.
inline constexpr std::size_t kRevisionAnchors = 128;

// A classifier that improves on the present answers, which are each example's first prior. There is none unless
// cross-validation shows that it fixes more checked items than it breaks. `unchecked` is an even sample of the other
// items, without targets.
std::optional<LearnedClassifier> revise_answers(const Learner& learner, std::span<const Example> checks,
                                                std::vector<Example> unchecked);

// How much likelier another class is than `label`, from -1 to 1. The probabilities must not have been learned from it.
float doubt_about(std::size_t label, std::span<const float> probabilities);

}  // namespace ommat
