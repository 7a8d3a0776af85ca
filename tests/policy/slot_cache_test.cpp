#include "policy/slot_cache.h"

#include <gtest/gtest.h>

#include "base/error.h"

namespace ommat {
namespace {

void save_slot_of(SlotCache& cache, Page page) {
  const Slot slot = cache.pin(page);
  cache.save(slot);
  cache.unpin(slot);
}

TEST(SlotCache, ASlotThatWasNotSavedIsTheNextToBeGiven) {
  SlotCache cache(8);
  const Slot slot = cache.pin(10);
  EXPECT_EQ(cache.pin(10), slot);
  cache.unpin(slot);
  EXPECT_NE(cache.pin(11), slot);  // the other pin holds it
  cache.unpin(slot);
  EXPECT_FALSE(cache.has(10));
  EXPECT_EQ(cache.pin(12), slot);
}

TEST(SlotCache, EvictsTheLeastRecentlyUsedAndNeverAPinnedOne) {
  SlotCache cache(3);
  cache.pin(1);
  for (const Page page : {2, 3, 2, 4}) save_slot_of(cache, page);
  EXPECT_TRUE(cache.has(1) && cache.has(2) && cache.has(4));
  EXPECT_FALSE(cache.has(3));
  cache.pin(5);
  cache.pin(6);
  EXPECT_THROW(cache.pin(7), Error);
}

TEST(SlotCache, AForgottenSlotIsUsedBeforeAnyIsEvicted) {
  SlotCache cache(3);
  for (const Page page : {1, 2, 3}) save_slot_of(cache, page);
  cache.forget(2);
  cache.pin(4);
  EXPECT_TRUE(cache.has(1) && !cache.has(2) && cache.has(3));
  cache.forget_unpinned();
  EXPECT_TRUE(!cache.has(1) && !cache.has(3) && cache.has(4));
}

}  // namespace
}  // namespace ommat
