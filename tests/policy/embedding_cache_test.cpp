#include "policy/embedding_cache.h"

#include <gmock/gmock.h>

#include <algorithm>

#include "base/random.h"

namespace ommat {
namespace {

using ::testing::ElementsAre;

constexpr Fingerprint kTile{1};

SharedEmbedding floats(std::size_t count) {
  return std::make_shared<TileEmbedding>(TileEmbedding{.rows = count, .width = 1});
}

TEST(EmbeddingCache, OneComputesForAllAndAHitSharesTheData) {
  EmbeddingCache cache(100);
  for (const int requester : {5, 3, 5, 9}) EXPECT_EQ(cache.claim(kTile, requester), nullptr);
  EXPECT_EQ(cache.owner(kTile), 5);
  const SharedEmbedding result = floats(2);
  EXPECT_THAT(cache.complete(kTile, result), ElementsAre(5, 3, 9));
  EXPECT_EQ(cache.claim(kTile, 1), result);
  EXPECT_EQ(cache.owner(kTile), std::nullopt);
}

TEST(EmbeddingCache, AnotherTakesOverFromAnOwnerWhoLeaves) {
  EmbeddingCache cache(100);
  for (const int requester : {1, 2, 3}) EXPECT_EQ(cache.claim(kTile, requester), nullptr);
  cache.withdraw(kTile, 2);
  EXPECT_EQ(cache.owner(kTile), 1);
  cache.withdraw(kTile, 1);
  EXPECT_EQ(cache.owner(kTile), 3);
  cache.withdraw(kTile, 3);
  EXPECT_EQ(cache.owner(kTile), std::nullopt);
  EXPECT_EQ(cache.claim(kTile, 4), nullptr);
}

TEST(EmbeddingCache, AgreesWithAPlainList) {
  for (std::uint64_t seed = 0; seed < 30; ++seed) {
    Random random(seed);
    const std::size_t budget = 4 * random.below(20);
    EmbeddingCache cache(budget);
    std::vector<std::uint8_t> oldest_first;  // key k has k floats, so some are larger than the budget
    const auto bytes = [&] {
      std::size_t total = 0;
      for (const std::uint8_t key : oldest_first) total += 4 * key;
      return total;
    };
    for (int step = 0; step < 200; ++step) {
      const auto key = static_cast<std::uint8_t>(1 + random.below(8));
      const bool stored = std::erase(oldest_first, key) != 0;
      ASSERT_EQ(cache.claim({key}, 0) != nullptr, stored);
      if (!stored) cache.complete({key}, floats(key));
      if (4U * key <= budget) oldest_first.push_back(key);
      while (bytes() > budget) oldest_first.erase(oldest_first.begin());
      ASSERT_EQ(cache.stats().bytes, bytes());
    }
  }
}

}  // namespace
}  // namespace ommat
