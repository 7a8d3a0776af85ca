#include "policy/questions.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <set>

#include "base/random.h"
#include "policy/cascade_plan.h"

namespace ommat {
namespace {

// The later, the less certain.
std::vector<Candidate> ever_less_certain(std::size_t count) {
  std::vector<Candidate> candidates;
  candidates.reserve(count);
  for (std::size_t i = 0; i < count; ++i) candidates.push_back({i, 1 / static_cast<float>(i + 1)});
  return candidates;
}

TEST(Questions, TheLeastCertainTakeTurnsWithRandomOnes) {
  const std::vector<Candidate> candidates = ever_less_certain(1'000);
  const std::vector<std::size_t> chosen = choose_questions(candidates, 6, 0);
  EXPECT_EQ((std::vector{chosen[0], chosen[2], chosen[4]}), (std::vector<std::size_t>{999, 998, 997}));
  EXPECT_NE(chosen, choose_questions(candidates, 6, 1));
  EXPECT_EQ(chosen, choose_questions(candidates, 6, 0));
}

TEST(Questions, NoneIsChosenTwice) {
  for (std::size_t count = 0; count < 12; ++count) {
    const std::vector<std::size_t> chosen = choose_questions(ever_less_certain(count), 20, count);
    EXPECT_EQ(chosen.size(), count);
    EXPECT_EQ(std::set(chosen.begin(), chosen.end()).size(), count);
  }
}

TEST(Questions, AnAuditIsUniformAndKeepsItsOrderWhenItemsGo) {
  std::vector<Candidate> candidates = ever_less_certain(4);
  std::vector<int> firsts(4);
  for (std::uint64_t seed = 0; seed < 2'000; ++seed) ++firsts[choose_audit(candidates, 1, seed).front()];
  for (const int count : firsts) EXPECT_NEAR(count, 500, 80);

  candidates = ever_less_certain(50);
  std::vector<std::size_t> order = choose_audit(candidates, 50, 3);
  candidates.pop_back();
  std::erase(order, 49);
  EXPECT_EQ(choose_audit(candidates, 49, 3), order);
}

TEST(Audit, OnlyUnjudgedItemsAreInDoubt) {
  // Wilson's interval for 8 of 10 is 0.490 to 0.943, and 20 draws that predict 20 more weigh as 10.
  const Rate share =
      Audit{.items = 100, .known = 80, .known_matches = 70, .sampled = 20, .sampled_matches = 16}.share();
  EXPECT_DOUBLE_EQ(share.value, 0.86);
  EXPECT_NEAR(share.low, 0.70 + 0.2 * 0.490, 1e-3);
  EXPECT_NEAR(share.high, 0.70 + 0.2 * 0.943, 1e-3);

  const Rate whole = Audit{.items = 10, .known = 10, .known_matches = 9}.share();
  EXPECT_EQ((std::vector{whole.low, whole.value, whole.high}), (std::vector{0.9, 0.9, 0.9}));
  const Rate unsampled = Audit{.items = 10, .known = 4, .known_matches = 3}.share();
  EXPECT_EQ((std::vector{unsampled.low, unsampled.high}), (std::vector{0.3, 0.9}));
}

// Follows the plan with a learner that matches the judge at a fixed rate, however much it is taught.
CascadeProgress follow_plan(const CascadeGoal& goal, std::size_t items, double rate, std::uint64_t seed) {
  Random random(seed);
  CascadeProgress now{.unasked = items, .audit = {.items = items}};
  for (CascadeStep step; (step = next_cascade_step(goal, now)).kind != CascadeStep::Kind::finish;) {
    if (step.drops_audit) {
      now.taught += now.audit.sampled;
      now.audit.sampled = now.audit.sampled_matches = 0;
    }
    now.audit.known = now.audit.known_matches = now.questions += step.questions;
    now.unasked -= step.questions;
    (step.kind == CascadeStep::Kind::teach ? now.taught : now.audit.sampled) += step.questions;
    for (std::size_t i = 0; i < step.questions && step.kind == CascadeStep::Kind::audit; ++i) {
      if (random.unit() < rate) ++now.audit.sampled_matches;
    }
  }
  return now;
}

TEST(CascadePlan, AThirdOfTheQuestionsAudit) {
  struct Row {
    std::size_t items, limit, taught, sampled;
  };
  for (const Row& row : {Row{512, 76, 51, 25}, Row{100'000, 3'000, 2'700, 300}, Row{20, 30, 20, 0}, Row{9, 2, 2, 0}}) {
    const CascadeProgress end = follow_plan({row.limit}, row.items, 0.9, 0);
    EXPECT_EQ(std::pair(end.taught, end.audit.sampled), std::pair(row.taught, row.sampled));
  }
  EXPECT_EQ((std::vector{default_questions(5), default_questions(1'000), default_questions(1'000'000)}),
            (std::vector<std::size_t>{30, 150, 300}));
}

TEST(CascadePlan, AFaultlessLearnerIsShownByTheShortestAudit) {
  // Wilson's bound for n of n is n / (n + 1.96^2), which reaches 0.95 at 73. One more pays for the finite population.
  const CascadeProgress end = follow_plan({SIZE_MAX, 0.95}, 1'000'000, 1, 0);
  EXPECT_EQ(std::pair(end.taught, end.audit.sampled), (std::pair<std::size_t, std::size_t>(20, 74)));
}

TEST(CascadePlan, AgreementIsSeldomClaimedFalsely) {
  constexpr std::size_t kItems = 3'000;
  for (const double rate : {0.5, 0.9, 0.93}) {
    int false_claims = 0;
    for (std::uint64_t seed = 0; seed < 200; ++seed) {
      const CascadeProgress end = follow_plan({SIZE_MAX, 0.95}, kItems, rate, seed);
      ASSERT_GE(end.audit.share().low, 0.95);
      if ((1 - rate) * static_cast<double>(end.unasked) > 0.05 * kItems) ++false_claims;
    }
    EXPECT_LE(false_claims, 10) << rate;
  }
}

TEST(CascadePlan, TheLimitHoldsAndLeavesAnAudit) {
  Random random(1);
  for (std::uint64_t seed = 0; seed < 300; ++seed) {
    const std::size_t items = 1 + random.below(500);
    const CascadeGoal goal{1 + random.below(600), 0.8 + 0.2 * random.unit()};
    const CascadeProgress end = follow_plan(goal, items, random.unit(), seed);
    ASSERT_LE(end.questions, std::min(goal.most_questions, items));
    if (end.audit.share().low >= *goal.agreement) continue;
    ASSERT_EQ(end.questions, goal.most_questions);
    ASSERT_GE(end.audit.sampled, goal.most_questions / 3);
  }
}

}  // namespace
}  // namespace ommat
