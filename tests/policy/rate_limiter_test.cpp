#include "policy/rate_limiter.h"

#include <gtest/gtest.h>

#include "base/random.h"

namespace ommat {
namespace {

Instant at_ms(std::uint64_t milliseconds) { return Instant() + std::chrono::milliseconds(milliseconds); }

constexpr RateLimits kHundredTokens{.tokens = 100};

TEST(RateLimiter, RetriesWhenEnoughEntriesHaveExpired) {
  RateLimiter limiter;
  EXPECT_TRUE(limiter.reserve("a", kHundredTokens, 60, at_ms(0)));
  EXPECT_TRUE(limiter.reserve("a", kHundredTokens, 30, at_ms(10'000)));
  EXPECT_EQ(limiter.fits_at("a", kHundredTokens, 50, at_ms(20'000)), at_ms(60'000));
  EXPECT_EQ(limiter.fits_at("a", kHundredTokens, 80, at_ms(20'000)), at_ms(70'000));
  EXPECT_EQ(limiter.fits_at("a", kHundredTokens, 10, at_ms(20'000)), at_ms(20'000));
  EXPECT_EQ(limiter.fits_at("a", kHundredTokens, 101, at_ms(20'000)), std::nullopt);
  EXPECT_EQ(limiter.fits_at("b", kHundredTokens, 100, at_ms(20'000)), at_ms(20'000));
  EXPECT_FALSE(limiter.reserve("a", kHundredTokens, 50, at_ms(59'999)));
  EXPECT_TRUE(limiter.reserve("a", kHundredTokens, 50, at_ms(60'000)));
}

TEST(RateLimiter, SettlesAtTheOriginalTimeAndNeverRevives) {
  RateLimiter limiter;
  const RateLimiter::Id id = limiter.reserve("a", kHundredTokens, 100, at_ms(0)).value();
  limiter.settle(id, 40, at_ms(30'000));
  EXPECT_EQ(limiter.used("a", at_ms(30'000)).tokens, 40);
  EXPECT_EQ(limiter.fits_at("a", kHundredTokens, 61, at_ms(30'000)), at_ms(60'000));
  limiter.settle(id, 90, at_ms(60'000));
  EXPECT_EQ(limiter.used("a", at_ms(60'000)).tokens, 0);
  EXPECT_EQ(limiter.keys_held(), 0);
}

// Keeps every entry for ever, and adds them up each time.
struct PlainLimiter {
  struct Entry {
    std::string key;
    std::uint64_t made;
    std::uint64_t tokens;
    RateLimiter::Id id;
  };

  [[nodiscard]] RateLimiter::Used used(const std::string& key, std::uint64_t now) const {
    RateLimiter::Used sum{0, 0, at_ms(now), at_ms(now)};
    for (const Entry& entry : entries) {
      if (entry.key != key || now - entry.made >= 60'000) continue;
      ++sum.requests;
      sum.tokens += entry.tokens;
      sum.requests_clear_at = at_ms(entry.made + 60'000);
      if (entry.tokens > 0) sum.tokens_clear_at = sum.requests_clear_at;
    }
    return sum;
  }

  [[nodiscard]] std::optional<Instant> fits_at(const std::string& key, const RateLimits& limits, std::uint64_t tokens,
                                               std::uint64_t now) const {
    for (std::uint64_t time = now; time <= now + 60'000; time += 1000) {
      const RateLimiter::Used sum = used(key, time);
      if (sum.requests < limits.requests && sum.tokens + tokens <= limits.tokens) return at_ms(time);
    }
    return std::nullopt;
  }

  std::vector<Entry> entries;
};

TEST(RateLimiter, AgreesWithAddingEverythingUp) {
  for (std::uint64_t seed = 0; seed < 30; ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed);
    const RateLimits limits{1 + random.below(30), 1 + random.below(400)};
    RateLimiter limiter;
    PlainLimiter plain;
    std::uint64_t now = 0;
    for (int step = 0; step < 400; ++step) {
      now += 1000 * random.below(random.below(50) == 0 ? 70 : 2);
      const std::string key = std::to_string(random.below(3));
      const std::uint64_t tokens = random.below(4) == 0 ? 0 : random.below(60);
      if (!plain.entries.empty() && random.below(3) == 0) {
        auto& entry = plain.entries.rbegin()[static_cast<int>(random.below(std::min(plain.entries.size(), 40UL)))];
        limiter.settle(entry.id, entry.tokens = tokens, at_ms(now));
      } else {
        const std::optional<Instant> expected = plain.fits_at(key, limits, tokens, now);
        ASSERT_EQ(limiter.fits_at(key, limits, tokens, at_ms(now)), expected);
        const std::optional<RateLimiter::Id> id = limiter.reserve(key, limits, tokens, at_ms(now));
        ASSERT_EQ(id.has_value(), expected == at_ms(now));
        if (id) plain.entries.push_back({key, now, tokens, *id});
      }
      const RateLimiter::Used got = limiter.used(key, at_ms(now));
      const RateLimiter::Used wanted = plain.used(key, now);
      ASSERT_EQ(std::tie(got.requests, got.tokens, got.requests_clear_at, got.tokens_clear_at),
                std::tie(wanted.requests, wanted.tokens, wanted.requests_clear_at, wanted.tokens_clear_at));
      std::size_t busy_keys = 0;
      for (const char* name : {"0", "1", "2"}) busy_keys += plain.used(name, now).requests > 0 ? 1 : 0;
      ASSERT_EQ(limiter.keys_held(), busy_keys);
    }
  }
}

}  // namespace
}  // namespace ommat
