#include "policy/sampler.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <ranges>

#include "base/error.h"

namespace ommat {
namespace {

constexpr double kMaxBias = 100;
constexpr double kMaxPenalty = 2;

void check_range(std::string_view name, double value, double least, double most) {
  if (!(value >= least && value <= most))
    throw bad_input("{} is {}; give a number from {} to {}", name, value, least, most);
}

auto likelier(std::span<const float> logits) {
  return [logits](TokenId a, TokenId b) { return logits[a] != logits[b] ? logits[a] > logits[b] : a < b; };
}

}  // namespace

void check_sampling(const Sampling& sampling, std::size_t vocabulary) {
  check_range("temperature", sampling.temperature, 0, kMaxTemperature);
  check_range("top_p", sampling.top_p, 0, 1);
  check_range("min_p", sampling.min_p, 0, 1);
  // The nearest float to the least is a little below it.
  if (sampling.repetition_penalty != static_cast<float>(kMinRepetitionPenalty))
    check_range("repetition_penalty", sampling.repetition_penalty, kMinRepetitionPenalty, kMaxRepetitionPenalty);
  check_range("frequency_penalty", sampling.frequency_penalty, -kMaxPenalty, kMaxPenalty);
  check_range("presence_penalty", sampling.presence_penalty, -kMaxPenalty, kMaxPenalty);
  if (sampling.top_k < 0) throw bad_input("top_k is {}; give a positive number, or 0 to keep all", sampling.top_k);
  for (const auto& [token, bias] : sampling.bias) {
    check_range("a token id in logit_bias", token, 0, static_cast<double>(vocabulary - 1));
    check_range("a value in logit_bias", bias, -kMaxBias, kMaxBias);
  }
}

Sampler::Sampler(Sampling settings, std::span<const TokenId> prompt)
    : settings_(std::move(settings)), random_(settings_.seed) {
  if (settings_.repetition_penalty != 1) repeated_.insert(prompt.begin(), prompt.end());
}

TokenId Sampler::sample(std::span<float> logits) {
  for (const auto& [token, bias] : settings_.bias) logits[token] += bias;
  for (const TokenId token : repeated_) {
    float& logit = logits[token];
    logit = logit < 0 ? logit * settings_.repetition_penalty : logit / settings_.repetition_penalty;
  }
  for (const auto& [token, times] : times_chosen_) {
    logits[token] -= static_cast<float>(times) * settings_.frequency_penalty + settings_.presence_penalty;
  }
  const auto peak = std::ranges::max_element(logits);
  if (!std::isfinite(*peak)) throw failure("the model gave no token a finite score; are its weights damaged?");
  const TokenId token = settings_.temperature == 0 ? static_cast<TokenId>(peak - logits.begin()) : draw(logits, *peak);
  if (settings_.frequency_penalty != 0 || settings_.presence_penalty != 0) ++times_chosen_[token];
  if (settings_.repetition_penalty != 1) repeated_.insert(token);
  return token;
}

TokenId Sampler::draw(std::span<const float> logits, float peak) {
  std::vector<TokenId> kept;
  if (settings_.top_k > 0) {
    kept = top_tokens(logits, static_cast<std::size_t>(settings_.top_k));
  } else {
    kept.resize(logits.size());
    std::iota(kept.begin(), kept.end(), 0);
  }
  std::vector<double> weights(logits.size());
  double mass = 0;
  for (const TokenId token : kept) {
    mass += weights[token] = std::exp((static_cast<double>(logits[token]) - peak) / settings_.temperature);
  }

  if (settings_.top_p < 1) {
    // Tokens this unlikely hold less mass together than top p leaves out, so they are always cut and need no sorting.
    const double wanted = settings_.top_p * mass;
    const double light = (mass - wanted) / static_cast<double>(2 * kept.size());
    std::erase_if(kept, [&](TokenId token) { return !(weights[token] > light); });
    std::ranges::sort(kept, likelier(logits));
    std::size_t count = 0;
    for (mass = 0; count < kept.size() && (count == 0 || mass < wanted); ++count) mass += weights[kept[count]];
    kept.resize(count);
  }

  if (settings_.min_p > 0) {
    // The likeliest token's weight is 1.
    std::erase_if(kept, [&](TokenId token) { return weights[token] < settings_.min_p; });
    mass = 0;
    for (const TokenId token : kept) mass += weights[token];
  }

  const double target = random_.unit() * mass;
  double passed = 0;
  for (const TokenId token : kept) {
    passed += weights[token];
    if (passed > target) return token;
  }
  throw failure("the model gave scores that are not numbers; are its weights damaged?");
}

std::vector<TokenId> top_tokens(std::span<const float> logits, std::size_t count) {
  std::vector<TokenId> top(std::min(count, logits.size()));
  std::ranges::partial_sort_copy(std::views::iota(0, static_cast<TokenId>(logits.size())), top, likelier(logits));
  return top;
}

double log_sum_exp(std::span<const float> logits) {
  const float peak = *std::ranges::max_element(logits);
  double sum = 0;
  for (const float logit : logits) sum += std::exp(logit - peak);
  return peak + std::log(sum);
}

}  // namespace ommat
