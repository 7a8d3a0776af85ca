#pragma once

#include <cstddef>
#include <map>
#include <span>
#include <vector>

#include "base/random.h"
#include "base/request.h"
#include "base/token.h"

namespace ommat {

inline constexpr double kMaxTemperature = 100;

// Throws if a setting is out of its range.
void check_sampling(const Sampling& sampling, std::size_t vocabulary);

// Chooses the tokens of one sequence. Ties go to the lower id, when greedy and at every cut.
class Sampler {
 public:
  explicit Sampler(Sampling settings) : settings_(std::move(settings)), random_(settings_.seed) {}

  // Applies bias and penalties to `logits`, then temperature, top k and top p, and draws. A logit of minus infinity is
  // never chosen.
  TokenId sample(std::span<float> logits);

 private:
  TokenId draw(std::span<const float> logits, float peak);

  Sampling settings_;
  Random random_;
  std::map<TokenId, int> times_chosen_;
};

// The `count` tokens with the largest logits, likeliest first.
std::vector<TokenId> top_tokens(std::span<const float> logits, std::size_t count);

// What must be taken from each logit to make it a log-probability.
double log_sum_exp(std::span<const float> logits);

}  // namespace ommat
