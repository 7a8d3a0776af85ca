#include "policy/sampler.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "support/errors.h"

namespace ommat {
namespace {

using ::testing::ElementsAre;
using testing::fails_with;

constexpr float kNever = -std::numeric_limits<float>::infinity();

TokenId sample_once(const Sampling& settings, std::vector<float> logits) { return Sampler(settings).sample(logits); }

std::vector<double> frequencies(const Sampling& settings, const std::vector<float>& logits, int draws) {
  Sampler sampler(settings);
  std::vector<double> seen(logits.size());
  for (int i = 0; i < draws; ++i) {
    std::vector<float> copy = logits;
    seen[sampler.sample(copy)] += 1.0 / draws;
  }
  return seen;
}

// The rule, step by step.
std::vector<double> plain_distribution(const Sampling& settings, const std::vector<float>& logits) {
  std::vector<std::size_t> order(logits.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](std::size_t token) { return logits[token]; });
  const auto normalised = [&] {
    std::vector<double> p(logits.size());
    double total = 0;
    for (const std::size_t token : order) total += p[token] = std::exp(logits[token] / settings.temperature);
    for (double& value : p) value /= total;
    return p;
  };
  if (settings.top_k > 0) order.resize(std::min<std::size_t>(order.size(), settings.top_k));
  const std::vector<double> p = normalised();
  std::size_t count = 1;
  for (double mass = p[order[0]]; count < order.size() && mass < settings.top_p; ++count) mass += p[order[count]];
  order.resize(count);
  const double least = settings.min_p * p[order[0]];
  std::erase_if(order, [&](std::size_t token) { return p[token] < least; });
  return normalised();
}

TEST(Sampler, GreedyTiesGoToTheLowerId) { EXPECT_EQ(sample_once({}, {1, 5, 5, 2}), 1); }

TEST(Sampler, TiesAtACutGoToTheLowerId) {
  EXPECT_THAT(frequencies({.temperature = 1, .top_k = 2}, {0, 1, 1, 1}, 200),
              ElementsAre(0, ::testing::Gt(0), ::testing::Gt(0), 0));
  // Two of four equals hold exactly a half, and equal is enough.
  EXPECT_THAT(frequencies({.temperature = 1, .top_p = 0.5}, {3, 3, 3, 3}, 200),
              ElementsAre(::testing::Gt(0), ::testing::Gt(0), 0, 0));
  EXPECT_EQ(sample_once({.temperature = 1, .top_p = 0}, {0, 2, 2}), 1);
}

TEST(Sampler, DrawsAsThePlainRuleDoes) {
  Random random(1);
  for (std::uint64_t trial = 0; trial < 60; ++trial) {
    std::vector<float> logits(2 + random.below(12));
    for (float& logit : logits) logit = random.below(8) == 0 ? kNever : static_cast<float>(random.below(9)) / 2;
    logits[0] = 1;
    const Sampling settings{.temperature = 0.3 + 2 * random.unit(),
                            .top_k = static_cast<int>(random.below(8)),
                            .top_p = trial % 3 == 0 ? 1 : random.unit(),
                            .seed = trial,
                            .min_p = trial % 2 == 0 ? 0 : random.unit() / 2};
    const std::vector<double> wanted = plain_distribution(settings, logits);
    const std::vector<double> seen = frequencies(settings, logits, 4000);
    for (std::size_t token = 0; token < logits.size(); ++token) {
      const double five_deviations = 5 * std::sqrt(wanted[token] * (1 - wanted[token]) / 4000);
      EXPECT_NEAR(seen[token], wanted[token], wanted[token] == 0 ? 0 : five_deviations + 1e-3) << "trial " << trial;
    }
  }
}

TEST(Sampler, TheSeedDecides) {
  const std::vector<float> flat(50);
  EXPECT_EQ(frequencies({.temperature = 1, .seed = 7}, flat, 30), frequencies({.temperature = 1, .seed = 7}, flat, 30));
  EXPECT_NE(frequencies({.temperature = 1, .seed = 7}, flat, 30), frequencies({.temperature = 1, .seed = 8}, flat, 30));
}

TEST(Sampler, SurvivesExtremeLogitsAndTemperatures) {
  EXPECT_EQ(sample_once({.temperature = 1e-300}, {1e30F, 3e30F, kNever}), 1);
  EXPECT_THAT([] { sample_once({}, {kNever, kNever}); }, fails_with("finite"));
}

TEST(Sampler, BiasAndPenaltiesComeFirst) {
  EXPECT_EQ(sample_once({.temperature = 1, .top_k = 1, .bias = {{0, 3}}}, {0, 2}), 0);

  // Token 0 scores 3, 1.5, then 0.5; token 1 scores 1 until it is chosen.
  Sampler sampler({.frequency_penalty = 1, .presence_penalty = 0.5});
  std::vector<TokenId> chosen;
  for (int i = 0; i < 4; ++i) {
    std::vector<float> logits = {3, 1};
    chosen.push_back(sampler.sample(logits));
  }
  EXPECT_THAT(chosen, ElementsAre(0, 0, 1, 0));
}

TEST(Sampler, MinPOfOneKeepsOnlyTheLikeliest) {
  EXPECT_THAT(frequencies({.temperature = 9, .min_p = 1}, {2, 3, 3, 2.9F}, 200),
              ElementsAre(0, ::testing::Gt(0), ::testing::Gt(0), 0));
}

TEST(Sampler, TheRepetitionPenaltyScalesEachTokenSeenOnce) {
  const std::vector<TokenId> prompt = {0, 1, 0, 4};
  Sampler sampler({.bias = {{0, 2}}, .repetition_penalty = 2}, prompt);
  const std::vector<float> given = {4, -1, 5, -3, kNever};
  std::vector<float> logits = given;
  EXPECT_EQ(sampler.sample(logits), 2);
  EXPECT_THAT(logits, ElementsAre(3, -2, 5, -3, kNever));
  logits = given;
  EXPECT_EQ(sampler.sample(logits), 0);
  EXPECT_THAT(logits, ElementsAre(3, -2, 2.5, -3, kNever));
}

TEST(Sampler, RefusesSettingsOutOfRange) {
  EXPECT_THAT([] { check_sampling({.temperature = NAN}, 10); }, fails_with("temperature"));
  EXPECT_THAT([] { check_sampling({.top_p = 1.5}, 10); }, fails_with("top_p is 1.5", "0 to 1"));
  EXPECT_THAT([] { check_sampling({.min_p = -0.5}, 10); }, fails_with("min_p is -0.5", "0 to 1"));
  EXPECT_THAT([] { check_sampling({.repetition_penalty = 0}, 10); }, fails_with("repetition_penalty", "0.01 to 100"));
  EXPECT_NO_THROW(check_sampling({.repetition_penalty = 0.01F}, 10));
  EXPECT_THAT([] { check_sampling({.bias = {{10, 1}}}, 10); }, fails_with("logit_bias", "0 to 9"));
}

TEST(Scores, AreOrderedAndNormalised) {
  const std::vector<float> logits = {1000, 1002, 1000, kNever};
  EXPECT_THAT(top_tokens(logits, 9), ElementsAre(1, 0, 2, 3));
  EXPECT_NEAR(log_sum_exp(logits), 1000 + std::log(2 + std::exp(2.0)), 1e-6);
}

}  // namespace
}  // namespace ommat
