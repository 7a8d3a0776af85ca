#include "policy/capacity.h"

#include <gtest/gtest.h>

#include "base/random.h"
#include "support/errors.h"

namespace ommat {
namespace {

TEST(Capacity, UsesThePeakUnrounded) {
  Workload load{1'000'000, {3}, {900}, {30}, {2500}, 2048, {30}, 3};
  EXPECT_EQ(peak_requests_per_second(load), 35U);
  EXPECT_EQ(machines_needed(load), 17U);
  EXPECT_EQ(storage_bytes_needed(load), 184'320'000'000U);
  load.tokens_per_second = {25};  // exactly 1625 machines; a peak of 35 would give 1638
  EXPECT_EQ(machines_needed(load), 1625U);
}

TEST(Capacity, TakesDecimalsExactly) {
  // In doubles, 864000 x 1.1 / 86400 is a little over 11.
  EXPECT_EQ(peak_requests_per_second({864'000, {11, 1}}), 11U);
  EXPECT_EQ(peak_requests_per_second({864'000, {11'000'000'000'000'001, 16}}), 12U);
}

TEST(Capacity, HoldsProductsOfAnySize) {
  constexpr Decimal kLong{999'999'999'999'999'999, 16};
  // The two long factors cancel, which leaves 10^13 x 2 x 1.5.
  EXPECT_EQ(machines_needed({864'000'000'000'000'000, kLong, {2}, {500'000'000'000'000'000, 16}, kLong}),
            30'000'000'000'000U);
  Workload load{.daily_requests = 1ULL << 31, .bytes_per_request = 1ULL << 31, .retention_days = {1}};
  EXPECT_EQ(storage_bytes_needed(load), 1ULL << 62);
  for (load.copies = 2; load.copies <= 4; ++load.copies) {
    EXPECT_THAT([&] { storage_bytes_needed(load); }, testing::fails_with("storage", "9223372036854775807"));
  }
  EXPECT_THAT([&] { machines_needed(load); }, testing::fails_with("above 0"));
}

TEST(Capacity, MachinesAreTheFewestThatSuffice) {
  Random random(7);
  for (int round = 0; round < 2000; ++round) {
    const Workload load{random.below(200) * 4320,
                        {10 + random.below(40), 1},
                        {1 + random.below(30)},
                        {random.below(4) * 125, 1},
                        {1 + random.below(50), 1}};
    const std::uint64_t demand = load.daily_requests * load.peak_factor.digits * load.tokens_per_request.digits *
                                 (1000 + load.headroom_percent.digits);
    std::uint64_t machines = 0;
    while (machines * load.tokens_per_second.digits * 86'400 * 1000 < demand) ++machines;
    ASSERT_EQ(machines_needed(load), machines) << round;
  }
}

TEST(Decimals, AreReadAsWritten) {
  EXPECT_EQ(parse_decimal("2.50"), (Decimal{25, 1}));
  EXPECT_EQ(parse_decimal("010"), (Decimal{10}));
  EXPECT_EQ(parse_decimal(".05"), (Decimal{5, 2}));
  EXPECT_EQ(parse_decimal("1.2E+6"), (Decimal{1'200'000}));
  EXPECT_EQ(parse_decimal("25e-3"), (Decimal{25, 3}));
  EXPECT_EQ(parse_decimal("0.0"), Decimal{});
  for (const char* text : {"", ".", "-1", "1,5", "1.2.3", "1e", "e3", "1e+-1", "nan", "1e18", "1e-17", "1e999", " 1"}) {
    EXPECT_EQ(parse_decimal(text), std::nullopt) << text;
  }
  EXPECT_EQ(format_decimal({25, 3}), "0.025");
  EXPECT_EQ(format_decimal({300}), "300");
}

}  // namespace
}  // namespace ommat
