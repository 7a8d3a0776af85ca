#include "policy/blame.h"

#include <gtest/gtest.h>

#include <climits>

namespace ommat {
namespace {

using Action = BlamePolicy::Action;

constexpr std::chrono::seconds kPatience(30);

Action after_overload(BlamePolicy& policy, int milliseconds) {
  return policy.after_error(Fault::overloaded, false, Instant() + std::chrono::milliseconds(milliseconds));
}

TEST(BlamePolicy, TheKindOfErrorDecidesTheFirstStep) {
  struct Row {
    Fault fault;
    Action running;
    Action ending;
  };
  for (const Row& row : {Row{Fault::bad_input, Action::fail_item, Action::fail_item},
                         Row{Fault::context_exceeded, Action::fail_item, Action::fail_item},
                         Row{Fault::failure, Action::probe, Action::halt_job},
                         Row{Fault::overloaded, Action::back_off, Action::halt_job},
                         Row{Fault::cancelled, Action::halt_job, Action::halt_job}}) {
    for (const bool has_answers : {false, true}) {
      EXPECT_EQ(BlamePolicy(kPatience, has_answers).after_error(row.fault, false, {}), row.running);
      EXPECT_EQ(BlamePolicy(kPatience, has_answers).after_error(row.fault, true, {}), row.ending);
    }
  }
}

TEST(BlamePolicy, PatienceRunsFromTheFirstOverloadSinceAnAnswer) {
  BlamePolicy policy(kPatience, false);
  EXPECT_EQ(after_overload(policy, 5'000), Action::back_off);
  EXPECT_EQ(after_overload(policy, 34'999), Action::back_off);
  EXPECT_EQ(after_overload(policy, 35'000), Action::halt_job);
  policy.after_answer();
  EXPECT_EQ(after_overload(policy, 40'000), Action::back_off);
  EXPECT_EQ(after_overload(policy, 69'999), Action::back_off);
  EXPECT_EQ(after_overload(policy, 70'000), Action::halt_job);

  BlamePolicy impatient({}, true);
  EXPECT_EQ(after_overload(impatient, 0), Action::halt_job);
}

TEST(BlamePolicy, WaitsDoubleUpToFiveSeconds) {
  int waits = 0;
  for (const int expected : {100, 200, 400, 800, 1600, 3200, 5000, 5000}) {
    EXPECT_EQ(BlamePolicy::back_off(waits++).count(), expected);
  }
  EXPECT_EQ(BlamePolicy::back_off(INT_MAX).count(), 5000);
}

TEST(BlamePolicy, NoItemIsBlamedWhileTheServiceIsDown) {
  for (const bool has_answers : {false, true}) {
    for (const int failures : {1, 2}) {
      EXPECT_EQ(BlamePolicy(kPatience, has_answers).after_probe(false, failures), Action::halt_job);
    }
  }
}

TEST(BlamePolicy, SixteenItemsInARowAreBlamedAtTheirSecondFailure) {
  BlamePolicy policy(kPatience, true);
  for (int round = 0; round < 2; ++round) {
    for (int item = 1; item <= 17; ++item) {
      EXPECT_EQ(policy.after_error(Fault::bad_input, false, {}), Action::fail_item);  // not counted
      EXPECT_EQ(policy.after_probe(true, 1), Action::retry);
      EXPECT_EQ(policy.after_probe(true, 2), item <= 16 ? Action::fail_item : Action::halt_job);
    }
    policy.after_answer();
  }
}

TEST(BlamePolicy, ItemsAreDeferredUntilOneHasAnAnswer) {
  BlamePolicy policy(kPatience, false);
  for (int item = 1; item <= 16; ++item) EXPECT_EQ(policy.after_probe(true, 1), Action::defer);
  EXPECT_EQ(BlamePolicy(policy).after_probe(true, 1), Action::halt_job);
  policy.after_answer();
  EXPECT_EQ(policy.after_probe(true, 1), Action::retry);
  EXPECT_EQ(policy.after_probe(true, 2), Action::fail_item);
}

}  // namespace
}  // namespace ommat
