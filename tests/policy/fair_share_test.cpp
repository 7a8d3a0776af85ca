#include "policy/fair_share.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <map>
#include <string>

#include "base/random.h"

namespace ommat {
namespace {

using Names = FairQueue<std::string>;

void push(Names& queue, const std::string& tenant, std::uint64_t tokens, int count = 1) {
  while (count-- > 0) queue.push(tenant, tokens, tenant);
}

std::string pop(Names& queue, int count) {
  std::string order;
  while (count-- > 0) order += queue.pop();
  return order;
}

TEST(FairQueue, OneTenantIsFirstInFirstOut) {
  FairQueue<int> queue;
  queue.push("", 900, 1);
  const auto second = queue.push("", 1, 2);
  queue.push("", 5, 3);
  EXPECT_EQ(queue.erase(second), 2);
  EXPECT_EQ(queue.pop(), 1);
  EXPECT_EQ(queue.pop(), 3);
  EXPECT_TRUE(queue.empty());
}

TEST(FairQueue, TenantsGetEqualTokensAndNotEqualTurns) {
  Names queue;
  push(queue, "L", 300, 3);
  push(queue, "s", 100, 7);
  EXPECT_EQ(pop(queue, 10), "LsssLsssLs");
}

TEST(FairQueue, ANewcomerIsNextHoweverLongTheFloodAndWhateverItSentBefore) {
  Names queue;
  push(queue, "f", 10, 1000);
  for (const std::uint64_t tokens : {1, 5000, 10, 5000}) {
    EXPECT_EQ(pop(queue, 1), "f");
    push(queue, "N", tokens);
    EXPECT_EQ(pop(queue, 1), "N");
  }
}

TEST(FairQueue, ANewcomerAlsoPassesABacklogThatFormedAfterItsLastTurn) {
  Names queue;
  push(queue, "f", 10);
  pop(queue, 1);
  push(queue, "f", 10, 5);
  push(queue, "N", 10);
  EXPECT_EQ(pop(queue, 2), "Nf");
}

TEST(FairQueue, AnIdleTenantSavesUpNoCredit) {
  Names queue;
  push(queue, "a", 10, 100);
  pop(queue, 50);
  push(queue, "B", 10, 50);
  EXPECT_EQ(pop(queue, 6), "BaBaBa");
}

TEST(FairQueue, NewcomersCannotStarveABacklog) {
  Names queue;
  push(queue, "f", 100, 100);
  std::map<std::string, bool> is_waiting;
  int flood_turns = 0;
  for (int turn = 0; turn < 60; ++turn) {
    for (const std::string tenant : {"a", "b"}) {
      if (!std::exchange(is_waiting[tenant], true)) push(queue, tenant, 100);
    }
    const std::string served = queue.pop();
    is_waiting[served] = false;
    flood_turns += served == "f" ? 1 : 0;
  }
  EXPECT_GE(flood_turns, 60 / 3 - 1);
}

TEST(FairQueue, BackloggedTenantsStayWithinOneRequestOfEachOther) {
  constexpr std::uint64_t kLargest = 500;
  Random random(7);
  FairQueue<std::pair<std::size_t, std::uint64_t>> queue;
  for (std::size_t tenant = 0; tenant < 4; ++tenant) {
    for (int i = 0; i < 2000; ++i) {
      const std::uint64_t tokens = 1 + random.below(kLargest / (tenant + 1));
      queue.push(std::to_string(tenant), tokens, {tenant, tokens});
    }
  }
  std::array<std::uint64_t, 4> served{};
  for (int turn = 0; turn < 2000; ++turn) {
    const auto [tenant, tokens] = queue.pop();
    served.at(tenant) += tokens;
    ASSERT_LE(std::ranges::max(served) - std::ranges::min(served), kLargest);
  }
}

TEST(FairShare, AKeyAlwaysHasItsShareOfSlots) {
  EXPECT_TRUE(has_fair_slot(/*own=*/255, /*taken=*/255, /*slots=*/256, /*tenants=*/2));
  EXPECT_FALSE(has_fair_slot(256, 256, 256, 2));
  EXPECT_TRUE(has_fair_slot(127, 383, 256, 2));
  EXPECT_FALSE(has_fair_slot(128, 384, 256, 2));
  EXPECT_TRUE(has_fair_slot(0, 300, 256, 1000));
  EXPECT_FALSE(has_fair_slot(0, 256, 256, 0));
}

TEST(FairShare, AKeyLeavesAnEighthOfTheMemory) {
  EXPECT_TRUE(leaves_fair_room(/*own=*/700, /*left=*/100, /*one_request=*/10));
  EXPECT_FALSE(leaves_fair_room(701, 99, 10));
  EXPECT_TRUE(leaves_fair_room(10, 0, 10));
}

}  // namespace
}  // namespace ommat
