#include "storage/prefetch.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <condition_variable>
#include <mutex>
#include <random>
#include <thread>
#include <vector>

#include "storage/store.h"
#include "support/errors.h"
#include "support/files.h"

namespace ommat {
namespace {

Bytes pattern_at(ByteRange range) {
  Bytes bytes(range.size);
  for (std::size_t i = 0; i < bytes.size(); ++i) bytes[i] = static_cast<std::uint8_t>((range.offset + i) % 251);
  return bytes;
}

// A file of 1000 bytes that notes each read, and holds it until it is let through.
class GatedSource final : public ByteSource {
 public:
  explicit GatedSource(bool open) : open_(open) {}

  [[nodiscard]] std::uint64_t size() const override { return 1000; }

  void read(std::uint64_t offset, std::span<std::uint8_t> into) const override {
    std::unique_lock lock(mutex_);
    reads_.push_back({offset, into.size()});
    changed_.notify_all();
    changed_.wait(lock, [&] { return open_; });
    if (offset == kBrokenOffset) throw failure("the line is down");
    std::ranges::copy(pattern_at({offset, into.size()}), into.begin());
  }

  std::vector<ByteRange> reads(std::size_t at_least = 0) const {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return reads_.size() >= at_least; });
    return reads_;
  }

  void open() {
    const std::scoped_lock lock(mutex_);
    open_ = true;
    changed_.notify_all();
  }

  static constexpr std::uint64_t kBrokenOffset = 990;

 private:
  mutable std::mutex mutex_;
  mutable std::condition_variable changed_;
  mutable std::vector<ByteRange> reads_;
  bool open_;
};

TEST(Prefetch, FetchesARangesPartsAtOnceAndOnlyOnce) {
  const auto source = std::make_shared<GatedSource>(false);
  const Prefetcher prefetcher({.subranges = 4, .min_subrange_bytes = 1});
  const auto file = prefetcher.fetch(source, {{150, 52}, {100, 60}});
  EXPECT_THAT(source->reads(4), ::testing::UnorderedElementsAre(ByteRange{100, 26}, ByteRange{126, 26},
                                                                ByteRange{152, 25}, ByteRange{177, 25}));
  EXPECT_FALSE(file->ready());
  std::stop_source stop;
  stop.request_stop();
  EXPECT_THAT([&] { file->wait(stop.get_token()); }, testing::fails_with("interrupted"));

  source->open();
  EXPECT_EQ(file->read({90, 120}), pattern_at({90, 120}));
  EXPECT_TRUE(file->ready());
  EXPECT_EQ(prefetcher.stats().fetched_bytes, 102);
  EXPECT_EQ(prefetcher.stats().read_through_bytes, 18);
  EXPECT_GT(file->waited(), Duration::zero());
}

TEST(Prefetch, GoesInOrderAndSkipsWhatWasDropped) {
  const auto source = std::make_shared<GatedSource>(false);
  const Prefetcher prefetcher({.connections = 1});
  const auto first = prefetcher.fetch(source, {{500, 10}});
  auto dropped = prefetcher.fetch(source, {{300, 10}});
  const auto second = prefetcher.fetch(source, {{700, 10}});
  const auto third = prefetcher.fetch(source, {{100, 10}});
  dropped.reset();
  source->open();
  EXPECT_THAT(source->reads(3), ::testing::ElementsAre(ByteRange{500, 10}, ByteRange{700, 10}, ByteRange{100, 10}));
  EXPECT_EQ(prefetcher.stats().resident_bytes, 30);
}

TEST(Prefetch, WhatDoesNotFitIsReadThroughUntilThereIsRoom) {
  const auto source = std::make_shared<GatedSource>(true);
  const Prefetcher prefetcher({.budget_bytes = 100});
  const auto too_large = prefetcher.fetch(source, {{0, 101}});
  auto first = prefetcher.fetch(source, {{0, 100}});
  const auto second = prefetcher.fetch(source, {{200, 60}});
  first->wait({});
  second->wait({});
  EXPECT_TRUE(too_large->ready());
  EXPECT_EQ(second->read({200, 5}), pattern_at({200, 5}));
  EXPECT_EQ(prefetcher.stats().read_through_bytes, 5);

  first.reset();
  EXPECT_EQ(second->read({200, 60}), pattern_at({200, 60}));
  EXPECT_EQ(prefetcher.stats().read_through_bytes, 5);
  EXPECT_EQ(prefetcher.stats().resident_bytes, 60);
  EXPECT_EQ(prefetcher.stats().peak_resident_bytes, 100);
}

TEST(Prefetch, AFailureReachesTheReaderAfterThePrefetcherIsGone) {
  const auto file = Prefetcher().fetch(std::make_shared<GatedSource>(true), {{0, 5}, {GatedSource::kBrokenOffset, 99}});
  EXPECT_THAT([&] { file->wait({}); }, testing::fails_with("the line is down"));
  EXPECT_THAT([&] { return file->read({995, 1}); }, testing::fails_with("the line is down"));
  EXPECT_EQ(file->read({0, 5}), pattern_at({0, 5}));
}

TEST(Prefetch, CopiesNoLocalFile) {
  const testing::TempFolder folder;
  const Prefetcher prefetcher;
  const auto file = prefetcher.fetch(open_source(folder.write("a", "text").string()), {{0, 4}});
  EXPECT_TRUE(file->ready());
  EXPECT_EQ(as_text(file->read({1, 3})), "ext");
  EXPECT_EQ(prefetcher.stats().peak_resident_bytes, 0);
}

TEST(Prefetch, ManyReadersAboveTheBudgetGetTheRightBytes) {
  const auto source = std::make_shared<GatedSource>(true);
  const Prefetcher prefetcher({.budget_bytes = 600, .subranges = 3, .connections = 3, .min_subrange_bytes = 8});
  std::vector<std::jthread> readers(4);
  for (unsigned seed = 0; std::jthread& reader : readers) {
    reader = std::jthread([&, random = std::mt19937(seed++)]() mutable {
      const auto any_range = [&] { return ByteRange{random() % 700, random() % 200}; };
      std::vector<std::shared_ptr<const Prefetched>> held(3);
      for (int i = 0; i < 200; ++i) {
        auto& file = held[random() % held.size()];
        file = prefetcher.fetch(source, {any_range(), any_range(), any_range()});
        const ByteRange range = any_range();
        EXPECT_EQ(file->read(range), pattern_at(range));
      }
    });
  }
  readers.clear();
  EXPECT_LE(prefetcher.stats().peak_resident_bytes, 600);
  EXPECT_EQ(prefetcher.stats().resident_bytes, 0);
}

}  // namespace
}  // namespace ommat
