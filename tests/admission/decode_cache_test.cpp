#include "admission/decode_cache.h"

#include <gtest/gtest.h>

#include <atomic>
#include <future>
#include <thread>
#include <vector>

#include "admission/prompt.h"
#include "base/random.h"
#include "media/picture/png_writer.h"
#include "support/errors.h"
#include "support/files.h"

namespace ommat {
namespace {

using testing::fails_with;

Asset file_holding(std::uint8_t byte) { return {.part = Picture{.file = std::make_shared<const Bytes>(1, byte)}}; }

class DecodeCacheTest : public ::testing::Test {
 protected:
  DecodeCache::Found get(const Asset& asset, std::uint64_t mebibytes = 1, std::string_view salt = "",
                         std::uint64_t backend = 0) {
    return cache.get(asset, backend, salt, {}, [&] {
      ++decodes;
      return Decoded{.bytes = mebibytes * kMiB};
    });
  }

  bool is_cached(const Asset& asset, std::string_view salt = "", std::uint64_t backend = 0) {
    const int before = decodes;
    get(asset, 1, salt, backend);
    return decodes == before;
  }

  MemoryBudget memory_budget{100 * kMiB};
  DecodeCache cache{memory_budget, /*max_idle_bytes=*/10 * kMiB};
  std::atomic<int> decodes = 0;
};

TEST_F(DecodeCacheTest, TheKeyIsTheContentAndAllThatChangesTheResult) {
  get(file_holding(1));
  Asset renamed = file_holding(1);
  renamed.name = "another name";
  EXPECT_TRUE(is_cached(renamed));

  Asset low = file_holding(1);
  low.detail = Detail::low;
  Asset other_frames = file_holding(1);
  other_frames.frames = {1};
  EXPECT_FALSE(is_cached(low));
  EXPECT_FALSE(is_cached(other_frames));
  EXPECT_FALSE(is_cached(file_holding(2)));
  EXPECT_FALSE(is_cached(file_holding(1), "another key"));
  EXPECT_FALSE(is_cached(file_holding(1), "", /*backend=*/1));
}

TEST_F(DecodeCacheTest, AVideoThatIsNotInMemoryIsKnownOnlyAsTheSameOpenFile) {
  struct Unreadable final : ByteSource {
    [[nodiscard]] std::uint64_t size() const override { return kGiB; }
    void read(std::uint64_t, std::span<std::uint8_t>) const override { throw failure("it was read"); }
  };
  {
    const Asset video{.part = Video{.file = std::make_shared<Unreadable>()}};
    get(video);
    EXPECT_TRUE(is_cached(video));
  }
  EXPECT_FALSE(is_cached({.part = Video{.file = std::make_shared<Unreadable>()}}));  // perhaps at the same address
}

TEST_F(DecodeCacheTest, TheLeastRecentlyUsedIdleEntryGoesFirst) {
  get(file_holding(1), 5);
  get(file_holding(2), 5);
  get(file_holding(1));
  get(file_holding(3), 4);
  EXPECT_EQ(cache.stats().bytes, 9 * kMiB);
  EXPECT_TRUE(is_cached(file_holding(1)));
  EXPECT_FALSE(is_cached(file_holding(2)));
}

TEST_F(DecodeCacheTest, ALargeEntryStaysWhileItIsInUseAndPushesNoneOut) {
  get(file_holding(1), 5);
  DecodeCache::Found large = get(file_holding(2), 50);
  get(file_holding(3), 5);
  EXPECT_EQ(get(file_holding(2)).decoded, large.decoded);
  large = {};
  EXPECT_EQ(cache.stats().bytes, 10 * kMiB);
  EXPECT_TRUE(is_cached(file_holding(1)));
}

TEST_F(DecodeCacheTest, ItGivesWayToReservations) {
  const std::weak_ptr<const Decoded> oldest = get(file_holding(1), 5).decoded;
  const std::shared_ptr<const void> use = get(file_holding(2), 20).use;
  const Reservation most = memory_budget.reserve(80 * kMiB, 0, Lane::interactive, {});
  cache.make_room();
  EXPECT_EQ(cache.stats().bytes, 20 * kMiB);
  EXPECT_TRUE(oldest.expired());
  const Reservation more = memory_budget.reserve(1, 0, Lane::interactive, {});
  cache.make_room();
  EXPECT_EQ(cache.stats().bytes, 0);
}

TEST(Deadline, AWaitWithNoLimitSleeps) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::stop_source stop;
  const std::jthread stopper([&] {
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
    stop.request_stop();
  });
  int looks = 0;
  std::condition_variable_any().wait_until(lock, stop.get_token(), Deadline().at, [&] { return ++looks < 0; });
  EXPECT_LT(looks, 10);
}

TEST_F(DecodeCacheTest, CallersAtOnceCauseOneDecoding) {
  constexpr int kCallers = 8;
  std::atomic<int> arrived = 0;
  const auto decode = [&] {
    while (arrived < kCallers) std::this_thread::yield();
    ++decodes;
    return Decoded{};
  };
  std::vector<std::jthread> callers(kCallers);
  for (std::jthread& caller : callers) {
    caller = std::jthread([&] {
      ++arrived;
      EXPECT_TRUE(cache.get(file_holding(1), 0, "", {}, decode).decoded);
    });
  }
  callers.clear();
  EXPECT_EQ(decodes, 1);
  EXPECT_EQ(cache.stats().hits, kCallers - 1);
}

TEST_F(DecodeCacheTest, AWaiterCanLeaveAndAnotherTakesOverFromOneThatFails) {
  std::promise<void> begun;
  std::promise<void> fail;
  const auto get_in_thread = [&](const Deadline& deadline, const std::function<Decoded()>& decode) {
    return std::async(std::launch::async, [=, this] { return cache.get(file_holding(1), 0, "", deadline, decode); });
  };
  auto owner = get_in_thread({}, [&]() -> Decoded {
    begun.set_value();
    fail.get_future().wait();
    throw cancelled();
  });
  begun.get_future().wait();
  std::stop_source stop;
  auto leaver = get_in_thread({.stop = stop.get_token()}, [] { return Decoded{}; });
  auto late = get_in_thread({.at = Clock::now() + std::chrono::milliseconds(20)}, [] { return Decoded{}; });
  auto stayer = get_in_thread({}, [] { return Decoded{.bytes = 7}; });
  EXPECT_THAT([&] { late.get(); }, fails_with("longer than is allowed"));
  stop.request_stop();
  EXPECT_THAT([&] { leaver.get(); }, fails_with("interrupted"));
  fail.set_value();
  EXPECT_THAT([&] { owner.get(); }, fails_with("interrupted"));
  EXPECT_EQ(stayer.get().decoded->bytes, 7);
}

Pixels noise_pixels(Size size) {
  Image image(size);
  Random random(1);
  for (std::uint8_t& byte : image.pixels) byte = static_cast<std::uint8_t>(random.below(256));
  return {"frame", std::make_shared<const Image>(std::move(image)), Detail::high};
}

Prompt loaded(const PromptMaker& maker, Part media) {
  const Request request{.messages = {{"user", {std::move(media), "What is it?"}}}};
  Prompt prompt = maker.validate(request);
  maker.load_tiles(prompt, request);
  return prompt;
}

std::vector<Fingerprint> fingerprints_of(const Prompt& prompt) {
  std::vector<Fingerprint> fingerprints;
  fingerprints.reserve(prompt.tiles.size());
  for (const Tile& tile : prompt.tiles) fingerprints.push_back(tile.fingerprint);
  return fingerprints;
}

TEST(PixelsPart, GivesThePromptOfItsPng) {
  const PromptMaker maker(ModelFiles(testing::tiny_model("vision")), Precision::fast);
  const Pixels pixels = noise_pixels({101, 67});
  const Prompt direct = loaded(maker, pixels);
  const Prompt from_file =
      loaded(maker, Picture{"a", std::make_shared<Bytes>(encode_png(*pixels.image)), Detail::high});
  EXPECT_EQ(direct.tokens, from_file.tokens);
  EXPECT_EQ(fingerprints_of(direct), fingerprints_of(from_file));
  EXPECT_NE(fingerprints_of(direct).back(), fingerprints_of(loaded(maker, noise_pixels({67, 101}))).back());
}

TEST(PixelsPart, HasThePictureLimits) {
  const PromptMaker maker(ModelFiles(testing::tiny_model("vision")), Precision::fast);
  EXPECT_THAT([&] { loaded(maker, noise_pixels({65'536, 1})); }, fails_with("frame: 65536x1", "65535 pixels a side"));
  EXPECT_THAT([&] { loaded(maker, noise_pixels({0, 5})); }, fails_with("frame: has 0x5 pixels"));
  const PromptMaker blind(ModelFiles(testing::tiny_model("llama3")), Precision::fast);
  EXPECT_THAT([&] { loaded(blind, noise_pixels({5, 5})); }, fails_with("frame: this model reads only text"));
}

TEST(Tiling, PromptsShareTheirTilesOnlyWithinOneModel) {
  const ModelFiles files(testing::tiny_model("vision"));
  const PromptMaker maker(files, Precision::fast);
  const Prompt first = loaded(maker, noise_pixels({50, 50}));
  const Prompt second = loaded(maker, noise_pixels({50, 50}));
  const Prompt reopened = loaded(PromptMaker(files, Precision::fast), noise_pixels({50, 50}));
  EXPECT_EQ(second.tiles.front().pixels, first.tiles.front().pixels);
  EXPECT_NE(reopened.tiles.front().pixels, first.tiles.front().pixels);
  EXPECT_EQ(fingerprints_of(reopened), fingerprints_of(first));
}

}  // namespace
}  // namespace ommat
