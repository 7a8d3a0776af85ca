#include "kernels/compute.h"

#include <array>
#include <deque>

#include "support/errors.h"

namespace ommat::testing {
namespace {

TEST(Compute, RunsEveryTaskOnceWhetherWorkersSpinOrSleep) {
  Compute compute(5);
  for (std::size_t job = 0; job < 2000; ++job) {
    if (job % 500 == 0) std::this_thread::sleep_for(std::chrono::milliseconds(20));
    std::vector<int> runs(job % 23);
    compute.for_each(runs.size(), [&](std::size_t task, Scratch&) { ++runs[task]; });
    ASSERT_EQ(runs, std::vector<int>(runs.size(), 1));
  }
}

TEST(Compute, BlocksCoverEveryRowOnceAndMayRunKernelsOfTheirOwn) {
  for (const auto& [threads, amx] :
       {std::pair{1, Amx::none}, {3, Amx::none}, {8, Amx::none}, {1, Amx::emulated}, {3, Amx::emulated}}) {
    Compute compute(threads, {.amx = amx});
    for (const std::size_t rows : {1, 23, 24, 71, 72, 191, 192, 1024, 1025}) {
      std::vector<int> runs(rows);
      compute.for_each_block(rows, [&](Compute& pool, std::size_t first, std::size_t count, Scratch& scratch) {
        int* kept = scratch.get<int>(1);
        *kept = 1;
        pool.for_each(count, [&](std::size_t row, Scratch& inner) {
          *inner.get<int>(1) = 0;
          runs[first + row] += *kept;
        });
      });
      ASSERT_EQ(runs, std::vector<int>(rows, 1)) << threads << " threads";
    }
  }
}

TEST(Compute, TeamsRunTheirOwnJobsAndNoScratchIsUsedTwiceAtOnce) {
  constexpr std::size_t kRows = 300;
  for (const int threads : {1, 2, 5}) {
    Compute compute(threads);
    std::deque<Compute> all;
    std::vector<Compute*> teams;
    while (teams.size() < 7) {
      teams.push_back(&all.emplace_back(1));
      std::vector<std::vector<std::size_t>> sums(teams.size(), std::vector<std::size_t>(kRows));
      compute.for_each_team(teams, [&](std::size_t team) {
        for (int round = 0; round < 20; ++round) {
          teams[team]->for_each_block(kRows, [&](Compute& pool, std::size_t first, std::size_t count, Scratch& own) {
            auto* kept = own.get<std::size_t>(1);
            *kept = team;
            pool.for_each(count, [&](std::size_t row, Scratch&) { sums[team][first + row] += *kept; });
          });
        }
      });
      for (std::size_t team = 0; team < teams.size(); ++team)
        ASSERT_EQ(sums[team], std::vector<std::size_t>(kRows, 20 * team)) << threads << " threads";
    }
  }
}

TEST(Compute, AThreadWhoseTeamIsDoneHelpsAnother) {
  Compute compute(2), idle(1), busy(1);
  std::atomic<int> started = 0;
  compute.for_each_team(std::array{&idle, &busy}, [&](std::size_t team) {
    if (team == 0) return;
    busy.for_each(2, [&](std::size_t, Scratch&) {
      for (++started; started < 2;) std::this_thread::yield();
    });
  });
  EXPECT_EQ(started, 2);
}

TEST(Compute, ATeamsShareGrowsWhenAnotherEnds) {
  Compute compute(4), brief(1), lasting(1);
  std::atomic<std::size_t> first_share = 0;
  compute.for_each_team(std::array{&brief, &lasting}, [&](std::size_t team) {
    if (team == 1) first_share = lasting.threads();
    while (team == 0 ? first_share == 0 : lasting.threads() != 4) std::this_thread::yield();
  });
  EXPECT_EQ(first_share, 2);
}

TEST(Compute, PassesOnATeamsError) {
  Compute compute(3), first(1), second(1);
  const auto fail = [](std::size_t team) {
    if (team == 1) throw failure("team 1");
  };
  EXPECT_THAT([&] { compute.for_each_team(std::array{&first, &second}, fail); }, fails_with("team 1"));
}

TEST(Compute, WakesItsWorkers) {
  Compute compute(2);
  std::this_thread::sleep_for(std::chrono::milliseconds(50));
  std::atomic<int> started = 0;
  // Each task waits for the other, so one thread alone would never finish.
  compute.for_each(2, [&](std::size_t, Scratch&) {
    for (++started; started < 2;) std::this_thread::yield();
  });
  EXPECT_EQ(started, 2);
}

TEST(Compute, PassesOnATasksErrorAndCarriesOn) {
  Compute compute(3);
  const auto fail = [](std::size_t task, Scratch&) {
    if (task == 7) throw failure("task 7");
  };
  EXPECT_THAT([&] { compute.for_each(20, fail); }, fails_with("task 7"));
  EXPECT_NO_THROW(compute.for_each(7, fail));
}

}  // namespace
}  // namespace ommat::testing
