#include "admission/memory_budget.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <atomic>
#include <future>
#include <thread>
#include <vector>

#include "admission/intake.h"
#include "admission/prompt.h"
#include "base/random.h"
#include "media/picture/png_writer.h"
#include "support/errors.h"
#include "support/files.h"

namespace ommat {
namespace {

using testing::fails_with;

// A request that is known to stand in the line once this is made.
class InLine {
 public:
  InLine(MemoryBudget& memory_budget, std::uint64_t bytes, Lane lane) {
    const std::size_t before = memory_budget.stats().waiting;
    granted_ =
        std::async(std::launch::async, &MemoryBudget::reserve, &memory_budget, bytes, bytes, lane, stop_.get_token());
    while (memory_budget.stats().waiting == before) std::this_thread::yield();
  }
  ~InLine() { leave(); }

  void leave() { stop_.request_stop(); }
  Reservation get() { return granted_.get(); }

 private:
  std::stop_source stop_;
  std::future<Reservation> granted_;
};

Reservation take(MemoryBudget& memory_budget, std::uint64_t bytes, Lane lane = Lane::interactive) {
  return memory_budget.reserve(bytes, bytes, lane, {});
}

TEST(MemoryBudget, EqualFitsAndPartsGoBackByThemselves) {
  MemoryBudget memory_budget(100);
  Reservation first = take(memory_budget, 60);
  const Reservation second = take(memory_budget, 40);
  EXPECT_EQ(first.split(25).bytes(), 25);
  EXPECT_EQ(memory_budget.stats().held, 75);
  const Reservation rest = first.split(1000);
  EXPECT_EQ(rest.bytes(), 35);
  EXPECT_EQ(memory_budget.reserve(5, 80, Lane::interactive, {}).bytes(), 25);
  EXPECT_EQ(memory_budget.stats().peak, 100);
}

TEST(MemoryBudget, NobodyOvertakesUntilTheFirstLeaves) {
  MemoryBudget memory_budget(100);
  const Reservation held = take(memory_budget, 60);
  InLine large(memory_budget, 50, Lane::interactive);
  InLine small(memory_budget, 10, Lane::interactive);
  EXPECT_EQ(memory_budget.stats().held, 60);
  large.leave();
  EXPECT_THAT([&] { large.get(); }, fails_with("interrupted"));
  EXPECT_EQ(small.get().bytes(), 10);
}

TEST(MemoryBudget, BulkLeavesAQuarterAndWaitsBehindInteractive) {
  MemoryBudget memory_budget(100);
  Reservation held = take(memory_budget, 70, Lane::bulk);
  InLine bulk(memory_budget, 6, Lane::bulk);
  EXPECT_EQ(take(memory_budget, 30).bytes(), 30);
  InLine interactive(memory_budget, 90, Lane::interactive);
  held = {};
  held = interactive.get();
  EXPECT_EQ(memory_budget.stats().waiting, 1);
  held = {};
  EXPECT_EQ(bulk.get().bytes(), 6);
  EXPECT_EQ(take(memory_budget, 100, Lane::bulk).bytes(), 100);
}

TEST(MemoryBudget, APromotedRequestKeepsItsPlace) {
  MemoryBudget memory_budget(100, /*promote_after=*/Duration());
  Reservation held = take(memory_budget, 70);
  InLine bulk(memory_budget, 90, Lane::bulk);
  InLine interactive(memory_budget, 20, Lane::interactive);
  held = {};
  EXPECT_EQ(memory_budget.stats().held, 90);
}

TEST(MemoryBudget, ACrowdStaysWithinTheBudgetAndAllGetThrough) {
  MemoryBudget memory_budget(1000);
  std::atomic<std::uint64_t> in_use = 0;
  std::vector<std::jthread> crowd(8);
  for (std::size_t seed = 0; seed < crowd.size(); ++seed) {
    crowd[seed] = std::jthread([&, seed] {
      Random random(seed);
      for (int round = 0; round < 200; ++round) {
        const Lane lane = random.below(2) == 0 ? Lane::bulk : Lane::interactive;
        const Reservation held = memory_budget.reserve(1 + random.below(1000), random.below(2000), lane, {});
        EXPECT_LE(in_use += held.bytes(), 1000);
        in_use -= held.bytes();
      }
    });
  }
  crowd.clear();
  EXPECT_EQ(memory_budget.stats().held, 0);
  EXPECT_LE(memory_budget.stats().peak, 1000);
}

// Each takes 300 bytes to decode, and leaves 50.
std::vector<Asset> four_assets() {
  return {4, Asset{.name = "photo", .clip = {.size = {10, 10}}, .working_bytes = 300, .kept_bytes = 50}};
}

TEST(Intake, RejectsWithThePositionAndTheReason) {
  std::vector<Asset> assets = four_assets();
  check_plan(assets, MemoryBudget(500));
  assets[2].working_bytes = 301;
  EXPECT_THAT([&] { check_plan(assets, MemoryBudget(500)); },
              fails_with("position 2", "budget_exceeded", "--media-memory"));
}

TEST(Intake, ABatchIsDecodedTogetherAndOnlyAfterTheLast) {
  const std::vector<Asset> assets = four_assets();
  for (const std::size_t together : {1U, 2U, 4U}) {
    MemoryBudget memory_budget(200 + 300 * together);
    std::atomic<std::size_t> begun = 0;
    std::atomic<std::size_t> ended = 0;
    Intake(assets, Lane::interactive, {}, memory_budget).run([&](std::size_t position, const Deadline&) {
      const std::size_t first = position / together * together;
      EXPECT_GE(ended, first);
      for (++begun; begun < first + together;) std::this_thread::yield();
      ++ended;
    });
    EXPECT_EQ(ended, 4);
    EXPECT_EQ(memory_budget.stats().peak, 200 + 300 * together);
    EXPECT_EQ(memory_budget.stats().held, 0);
  }
}

TEST(Intake, MakesDoWithWhatOthersLeaveAndThrowsTheFirstError) {
  MemoryBudget memory_budget(2000);
  const Reservation others = take(memory_budget, 1100);
  const std::vector<Asset> assets = four_assets();
  const auto fail_from_the_second = [](std::size_t position, const Deadline&) {
    if (position > 0) throw bad_input("broken {}", position);
  };
  EXPECT_THAT([&] { Intake(assets, Lane::interactive, {}, memory_budget).run(fail_from_the_second); },
              fails_with("broken 1"));
  EXPECT_EQ(memory_budget.stats().held, 1100);
}

TEST(Intake, TrimsTheHeapsWhichAReleaseOnTheEnginesThreadMustNot) {
  MemoryBudget memory_budget(kGiB);
  static_cast<void>(take(memory_budget, 64 * kMiB));
  EXPECT_EQ(memory_budget.stats().untrimmed, 64 * kMiB);
  const std::vector<Asset> assets = four_assets();
  Intake(assets, Lane::interactive, {}, memory_budget).run([](std::size_t, const Deadline&) {});
  EXPECT_EQ(memory_budget.stats().untrimmed, 0);
}

TEST(Tiling, TilesHoldTheirOwnBytesAndEqualOnesShareThem) {
  constexpr std::uint64_t kTileBytes = std::uint64_t{42} * 42 * 3;
  Image image({168, 168});
  std::fill_n(image.pixels.begin(), 60, 255);  // so the first tile and the overview differ from the 15 black ones
  const Request request{
      .messages = {{"user", {Picture{"a", std::make_shared<Bytes>(encode_png(image)), Detail::high}}}}};
  const PromptMaker maker(ModelFiles(testing::tiny_model("vision")), Precision::fast);
  Prompt prompt = maker.validate(request);
  EXPECT_EQ(media_budget().stats().held, 0);
  maker.load_tiles(prompt, request);
  EXPECT_EQ(media_budget().stats().held, 3 * kTileBytes);
  prompt.tiles.front().pixels.reset();
  EXPECT_EQ(media_budget().stats().held, 2 * kTileBytes);
  prompt.tiles.clear();
  EXPECT_EQ(media_budget().stats().held, 0);
}

}  // namespace
}  // namespace ommat
