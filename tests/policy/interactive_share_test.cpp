#include "policy/interactive_share.h"

#include <gtest/gtest.h>

namespace ommat {
namespace {

TEST(InteractiveShare, BulkLeavesAQuarterFree) {
  EXPECT_EQ(free_for_bulk(100, 100), 75U);
  EXPECT_EQ(free_for_bulk(26, 100), 1U);
  EXPECT_EQ(free_for_bulk(10, 100), 0U);
  EXPECT_EQ(free_for_bulk(3, 3), 3U);
  EXPECT_EQ(free_for_bulk(0, 0), 0U);
}

TEST(InteractiveShare, RoundsUpButNeverTakesAll) {
  EXPECT_EQ(free_for_bulk(5, 5, {.rounds_up = true}), 3U);
  EXPECT_EQ(free_for_bulk(5, 5, {.one_in = 2, .rounds_up = true}), 2U);
  EXPECT_EQ(free_for_bulk(1, 1, {.rounds_up = true}), 1U);
}

}  // namespace
}  // namespace ommat
