#pragma once

#include <cstddef>
#include <map>
#include <set>
#include <span>
#include <vector>

#include "base/random.h"
#include "base/request.h"
#include "base/token.h"

namespace ommat {

inline constexpr double kMaxTemperature = 100;
inline constexpr double kMinRepetitionPenalty = 0.01;
inline constexpr double kMaxRepetitionPenalty = 100;

// Throws if a setting is out of its range.
void check_sampling(const Sampling& sampling, std::size_t vocabulary);

// Chooses the tokens of one sequence. Ties go to the lower id, when greedy and at every cut.
class Sampler {
 public:
  // The repetition penalty covers the prompt's tokens too, as in transformers. The other two cover only the answer's.
  explicit Sampler(Sampling settings, std::span<const TokenId> prompt = {});

  // Applies bias and penalties to `logits`, then temperature, top k, top p and min p, and draws. A logit of minus
  // infinity is never chosen.
  TokenId sample(std::span<float> logits);

 private:
  TokenId draw(std::span<const float> logits, float peak);

  Sampling settings_;
  Random random_;
  std::map<TokenId, int> times_chosen_;
  std::set<TokenId> repeated_;  // those that the repetition penalty applies to
};

// The `count` tokens with the largest logits, likeliest first.
std::vector<TokenId> top_tokens(std::span<const float> logits, std::size_t count);

// What must be taken from each logit to make it a log-probability.
double log_sum_exp(std::span<const float> logits);

}  // namespace ommat
