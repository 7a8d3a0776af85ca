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

TEST(BlamePolicy, IndependentItemsFailAloneWhileTheServiceLives) {
  BlamePolicy policy(kPatience, false, /*are_independent=*/true);
  for (int item = 1; item <= 40; ++item) {
    EXPECT_EQ(policy.after_probe(true, 1), Action::retry);
    EXPECT_EQ(policy.after_probe(true, 2), Action::fail_item);
  }
  EXPECT_EQ(policy.after_probe(false, 2), Action::halt_job);
}

TEST(RefusalRun, AControlIsDueAfterSixteenOrAtTheEnd) {
  EXPECT_EQ(control_for(15, /*is_last=*/false, /*has_answers=*/false), Control::not_yet);
  EXPECT_EQ(control_for(16, /*is_last=*/false, /*has_answers=*/true), Control::picture);
  EXPECT_EQ(control_for(0, /*is_last=*/true, /*has_answers=*/false), Control::not_yet);
  EXPECT_EQ(control_for(1, /*is_last=*/true, /*has_answers=*/false), Control::none);
  EXPECT_EQ(control_for(2, /*is_last=*/true, /*has_answers=*/false), Control::picture);
  EXPECT_EQ(control_for(2, /*is_last=*/true, /*has_answers=*/true), Control::text);
}

TEST(RefusalRun, OnlyAnItemThatStartedLaterReleasesARefusal) {
  RefusalRun<char> run;
  run.hold('a', /*started=*/3);
  run.hold('b', /*started=*/5);
  EXPECT_TRUE(run.release_before(2).empty());
  EXPECT_EQ(run.release_before(3), std::vector{'a'});
  EXPECT_EQ(run.release_before(9), std::vector{'b'});
  EXPECT_EQ(run.size(), 0U);
}

Instant at_second(int second) { return Instant() + std::chrono::seconds(second); }

// The seconds from `first` to `last` at which the policy does that.
std::vector<int> seconds_of(StallPolicy::Action action, StallPolicy policy, int first, int last) {
  std::vector<int> seconds;
  for (int second = first; second <= last; ++second) {
    if (policy.check(at_second(second)) == action) seconds.push_back(second);
  }
  return seconds;
}

TEST(StallPolicy, WarnsWithinAMinuteAndHaltsAtTheTimeout) {
  StallPolicy policy(std::chrono::seconds(300));
  policy.after_submit(at_second(1000));
  policy.after_submit(at_second(1020));  // more requests are no sign of life
  EXPECT_EQ(seconds_of(StallPolicy::Action::warn, policy, 1020, 1300), (std::vector{1045, 1090, 1180}));
  EXPECT_EQ(seconds_of(StallPolicy::Action::halt_job, policy, 1020, 1300), std::vector{1300});
}

TEST(StallPolicy, SilenceCountsFromTheLastEventAndOnlyWhileARequestWaits) {
  StallPolicy policy(std::nullopt);
  policy.after_submit(at_second(0));
  policy.after_event(at_second(40));
  EXPECT_EQ(seconds_of(StallPolicy::Action::warn, policy, 40, 100), std::vector{85});
  EXPECT_TRUE(seconds_of(StallPolicy::Action::halt_job, policy, 40, 10'000).empty());
  policy.after_last_event();
  EXPECT_TRUE(seconds_of(StallPolicy::Action::warn, policy, 40, 10'000).empty());
}

}  // namespace
}  // namespace ommat
