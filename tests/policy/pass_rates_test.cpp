#include "policy/pass_rates.h"

#include <gtest/gtest.h>

#include <cmath>
#include <set>
#include <string>
#include <tuple>

#include "base/random.h"

namespace ommat {
namespace {

TEST(PassRates, GivesTheTextbookIntervals) {
  EXPECT_NEAR(wilson_interval(0.8, 10).low, 0.490, 5e-4);
  EXPECT_NEAR(wilson_interval(0.8, 10).high, 0.943, 5e-4);
  EXPECT_EQ(wilson_interval(0, 10).low, 0);
  EXPECT_NEAR(wilson_interval(0, 10).high, 0.278, 5e-4);
  EXPECT_NEAR(wilson_interval(1, 10).low, 0.722, 5e-4);
  EXPECT_EQ(wilson_interval(1, 10).high, 1);
}

// The interval's definition: at each bound, what was seen lies 1.96 standard errors away.
TEST(PassRates, PutsEachBoundWhereTheScoreTestTurns) {
  Random random(1);
  for (int round = 0; round < 500; ++round) {
    const std::size_t trials = 1 + random.below(100'000);
    const double share = 0.001 + 0.998 * random.unit();
    const Rate rate = wilson_interval(share, trials);
    const auto z = [&](double p) { return (share - p) / std::sqrt(p * (1 - p) / static_cast<double>(trials)); };
    EXPECT_NEAR(z(rate.low), 1.96, 1e-6);
    EXPECT_NEAR(z(rate.high), -1.96, 1e-6);
  }
}

TEST(PassRates, NamesTheTwoRatesApartAndLeavesErrorsOut) {
  PassRates rates;
  for (std::size_t run = 0; run < 4; ++run) rates.record(0, run, 1, run == 0 ? Outcome::failed : Outcome::passed);
  rates.record(1, 0, 1, Outcome::failed);
  rates.record(1, 1, 1, Outcome::error);
  rates.record(2, 0, 1, Outcome::error);

  const PassRates::Summary summary = rates.summary();
  EXPECT_EQ(summary.cases, 3);
  EXPECT_EQ(summary.runs, (Tally{3, 2, 2}));
  EXPECT_EQ(summary.over_runs.value().value, 0.6);
  EXPECT_EQ(summary.over_runs.value().low, wilson_interval(0.6, 5).low);
  EXPECT_EQ(summary.over_cases.value().value, 0.375);
  EXPECT_EQ(summary.over_cases.value().low, wilson_interval(0.375, 2).low);
  EXPECT_EQ(summary.flaky, std::vector<std::size_t>{0});
}

TEST(PassRates, HasNoRateWithoutAnAnswer) {
  PassRates rates;
  rates.record(0, 0, 1, Outcome::error);
  EXPECT_FALSE(rates.summary().over_runs);
  EXPECT_FALSE(rates.summary().over_cases);
}

TEST(PassRates, KeepsTheHigherAttemptThoughItCameFirst) {
  PassRates rates;
  rates.record(7, 0, 2, Outcome::passed);
  rates.record(7, 0, 1, Outcome::error);
  EXPECT_EQ(rates.of_case(7), (Tally{1, 0, 0}));
  EXPECT_EQ(rates.of_case(8), Tally());
}

TEST(PassRates, AgreesWithASearchOfEveryResultInAnyOrder) {
  constexpr std::size_t kCases = 6;
  constexpr std::size_t kRuns = 4;
  for (std::uint64_t seed = 0; seed < 300; ++seed) {
    Random random(seed);
    PassRates rates;
    std::set<std::tuple<std::size_t, std::size_t, std::size_t, Outcome>> sorted;
    for (std::uint64_t left = random.below(60); left > 0; --left) {
      const std::tuple result{random.below(kCases), random.below(kRuns), random.below(3),
                              static_cast<Outcome>(random.below(3))};
      sorted.insert(result);
      std::apply([&](auto... fields) { rates.record(fields...); }, result);
    }

    std::vector<double> case_rates;
    std::vector<std::size_t> flaky;
    double all_passed = 0;
    double all_judged = 0;
    for (std::size_t number = 0; number < kCases; ++number) {
      std::map<std::size_t, Outcome> last;
      for (const auto& [of_case, run, attempt, outcome] : sorted) {
        if (of_case == number) last[run] = outcome;
      }
      std::map<Outcome, std::size_t> counts;
      for (const auto& [run, outcome] : last) ++counts[outcome];
      const Tally tally{counts[Outcome::passed], counts[Outcome::failed], counts[Outcome::error]};
      ASSERT_EQ(rates.of_case(number), tally) << seed;

      const auto passed = static_cast<double>(tally.passed);
      const auto judged = static_cast<double>(tally.passed + tally.failed);
      if (judged > 0) case_rates.push_back(passed / judged);
      if (passed > 0 && passed < judged) flaky.push_back(number);
      all_passed += passed;
      all_judged += judged;
    }

    const PassRates::Summary summary = rates.summary();
    ASSERT_EQ(summary.flaky, flaky) << seed;
    ASSERT_EQ(summary.judged_cases, case_rates.size()) << seed;
    if (case_rates.empty()) continue;
    double mean = 0;
    for (const double rate : case_rates) mean += rate / static_cast<double>(case_rates.size());
    ASSERT_DOUBLE_EQ(summary.over_runs.value().value, all_passed / all_judged) << seed;
    ASSERT_NEAR(summary.over_cases.value().value, mean, 1e-12) << seed;
    ASSERT_NEAR(summary.over_cases.value().high, wilson_interval(mean, case_rates.size()).high, 1e-12) << seed;
  }
}

TEST(PassRates, SignTestAgreesWithPascalsTriangle) {
  std::vector<double> chances{1};
  for (std::size_t throws = 0; throws <= 60; ++throws) {
    for (std::size_t ups = 0; ups <= throws; ++ups) {
      const std::size_t fewer = std::min(ups, throws - ups);
      double as_uneven = 0;
      for (std::size_t k = 0; k <= throws; ++k) as_uneven += std::min(k, throws - k) <= fewer ? chances[k] : 0;
      ASSERT_NEAR(sign_test(ups, throws - ups), as_uneven, 1e-12 * as_uneven);
    }
    chances.push_back(0);
    for (std::size_t k = throws + 1; k > 0; --k) chances[k] = (chances[k] + chances[k - 1]) / 2;
    chances[0] /= 2;
  }
  // 1.96 standard deviations of a million throws.
  EXPECT_NEAR(sign_test(500'980, 499'020), 0.05, 1e-3);
}

TEST(PassRates, GivesEachSeedCaseAndRunItsOwnSeed) {
  std::set<std::uint64_t> seeds;
  for (std::uint64_t seed = 0; seed < 10; ++seed) {
    for (int name = 0; name < 120; ++name) {
      for (std::size_t run = 0; run < 60; ++run) seeds.insert(run_seed(seed, std::to_string(name), run));
    }
  }
  EXPECT_EQ(seeds.size(), 10 * 120 * 60);
  EXPECT_LT(*seeds.rbegin(), std::uint64_t{1} << 63);
}

}  // namespace
}  // namespace ommat
