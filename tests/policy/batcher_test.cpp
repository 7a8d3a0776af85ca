#include "policy/batcher.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <string>

#include "base/random.h"
#include "policy/time_share.h"

namespace ommat {
namespace {

using std::chrono::milliseconds;

Instant at(std::uint64_t ms) { return Instant(milliseconds(ms)); }

std::string names(const std::vector<Batcher::Entry>& batch) {
  std::string text;
  for (const Batcher::Entry& entry : batch) text += static_cast<char>(entry.id);
  return text;
}

TEST(Batcher, SendsWhatFitsAndALargeRequestAlone) {
  Batcher batcher({.max_batch = 3, .max_tokens = 100, .max_wait = milliseconds(50)});
  batcher.add('A', 60, Lane::interactive, at(0));
  EXPECT_EQ(names(batcher.take({}, at(0))), "");
  batcher.add('B', 50, Lane::interactive, at(10));
  EXPECT_EQ(names(batcher.take({}, at(10))), "A");
  EXPECT_EQ(names(batcher.take({}, at(59))), "");
  EXPECT_EQ(batcher.deadline(), at(60));
  EXPECT_EQ(names(batcher.take({}, at(60))), "B");
  batcher.add('C', 150, Lane::interactive, at(60));
  EXPECT_EQ(names(batcher.take({}, at(60))), "C");
}

TEST(Batcher, PromotesAsOfTheInstantThatItFellDue) {
  Batcher batcher({.promote_after = milliseconds(100)});
  batcher.add('b', 1, Lane::bulk, at(0));
  batcher.add('c', 1, Lane::bulk, at(50));
  batcher.add('X', 1, Lane::interactive, at(99));
  batcher.add('Y', 1, Lane::interactive, at(100));
  EXPECT_EQ(batcher.waiting(Lane::bulk), 1);
  EXPECT_EQ(names(batcher.take({}, at(101))), "XbYc");
}

TEST(Batcher, NobodyOvertakesARequestThatHasNoRoom) {
  Batcher batcher({});
  batcher.add('A', 50, Lane::interactive, at(0));
  batcher.add('B', 1, Lane::interactive, at(0));
  batcher.add('c', 1, Lane::bulk, at(0));
  EXPECT_EQ(names(batcher.take({.tokens = 49}, at(0))), "");
  EXPECT_EQ(names(batcher.take({.bulk_tokens = 51}, at(0))), "AB");
  EXPECT_EQ(names(batcher.take({.bulk_requests = 0}, at(0))), "");
  EXPECT_EQ(names(batcher.take({.requests = 1, .tokens = 1}, at(0))), "c");
}

// The rule, by sorting the whole line afresh.
std::string take_plainly(std::vector<Batcher::Entry>& all, const BatcherLimits& limits, Instant now, bool flush) {
  std::size_t tokens = 0;
  bool ready = flush || all.size() >= limits.max_batch;
  for (const auto& entry : all)
    ready |= (tokens += entry.tokens) >= limits.max_tokens || entry.arrival + limits.max_wait <= now;
  std::ranges::sort(all, {}, [&](const Batcher::Entry& entry) {
    const Instant joins = entry.arrival + (entry.lane == Lane::bulk ? limits.promote_after : Duration());
    return std::tuple{joins > now, joins, entry.id};
  });
  std::string batch;
  for (tokens = 0; ready && !all.empty() && batch.size() < limits.max_batch; all.erase(all.begin())) {
    tokens += all.front().tokens;
    if (tokens > limits.max_tokens && !batch.empty()) break;
    batch += static_cast<char>(all.front().id);
  }
  return batch;
}

TEST(Batcher, AgreesWithThePlainRule) {
  for (std::uint64_t seed = 0; seed < 200; ++seed) {
    Random random(seed);
    const BatcherLimits limits{1 + random.below(5), 1 + random.below(30), milliseconds(random.below(9)),
                               milliseconds(random.below(15))};
    Batcher batcher(limits);
    std::vector<Batcher::Entry> plain;
    std::uint64_t now = 0;
    for (Batcher::Id id = 0; id < 120; ++id, now += random.below(3)) {
      const std::uint64_t action = random.below(10);
      if (action < 6) {
        plain.push_back({id, random.below(15), action < 3 ? Lane::bulk : Lane::interactive, at(now)});
        batcher.add(id, plain.back().tokens, plain.back().lane, at(now));
      } else if (action == 6) {
        const Batcher::Id leaver = id - random.below(8);
        batcher.cancel(leaver, at(now));
        std::erase_if(plain, [&](const auto& entry) { return entry.id == leaver; });
      } else {
        ASSERT_EQ(names(action == 7 ? batcher.flush({}, at(now)) : batcher.take({}, at(now))),
                  take_plainly(plain, limits, at(now), action == 7));
      }
    }
  }
}

TEST(TimeShare, GivesTheBackgroundItsShare) {
  TimeShare share(4, milliseconds(10));
  std::string turns;
  for (int turn = 0; turn < 16; ++turn) {
    turns += share.is_background_turn() ? 'l' : 'G';
    share.end_turn(milliseconds(10));
  }
  EXPECT_EQ(turns, "GGGGGlGGGGlGGGGl");
}

}  // namespace
}  // namespace ommat
