#include <gtest/gtest.h>

#include <algorithm>
#include <deque>
#include <set>
#include <string>
#include <utility>

#include "policy/coverage_pool.h"
#include "policy/sampled_pool.h"
#include "support/errors.h"

namespace ommat {
namespace {

using EpisodeLengths = std::vector<std::uint32_t>;
using FramePairs = std::vector<std::pair<std::size_t, std::uint32_t>>;  // of an episode and a frame

// What each span delivers in the stage after `earlier`.
std::vector<FramePairs> read_spans(const EpisodeLengths& lengths, const OrderKey& key, const SpanLayout& layout,
                                   std::size_t pool_size, const std::vector<EpochStage>& earlier = {}) {
  std::vector<FramePairs> read;
  for (const LineSpan& span : cut_line(line_after(lengths, key, earlier), layout)) {
    CoveragePool pool(span.line, pool_size, random_for(key, SeedUse::draws, earlier.size(), read.size()));
    FramePairs& pairs = read.emplace_back();
    while (pool.remaining() > 0) {
      const Draw draw = pool.next();
      const std::size_t episode = span.line[draw.stretch].episode;
      pairs.emplace_back(episode, frame_order(episode, lengths[episode], key)[draw.place]);
    }
  }
  return read;
}

std::string spelled(const FramePairs& pairs) {
  std::string text;
  for (const auto& [episode, frame] : pairs) text += fmt::format("{}{}.{}", text.empty() ? "" : " ", episode, frame);
  return text;
}

FramePairs every_frame(const EpisodeLengths& lengths) {
  FramePairs pairs;
  for (std::size_t episode = 0; episode < lengths.size(); ++episode) {
    for (std::uint32_t frame = 0; frame < lengths[episode]; ++frame) pairs.emplace_back(episode, frame);
  }
  return pairs;
}

FramePairs joined_and_sorted(const std::vector<FramePairs>& spans) {
  FramePairs all;
  for (const FramePairs& pairs : spans) all.insert(all.end(), pairs.begin(), pairs.end());
  std::ranges::sort(all);
  return all;
}

EpisodeLengths random_lengths(Random& random) {
  EpisodeLengths lengths(random.below(12));
  for (std::uint32_t& length : lengths) length = static_cast<std::uint32_t>(random.below(9));
  return lengths;
}

SpanLayout random_layout(Random& random, Even even) { return {1 + random.below(4), 1 + random.below(3), even}; }

// Users' checkpoints count draws, so this order must never change. coverage_order.py computed it.
TEST(CoveragePool, KeepsItsOrderForASeed) {
  const EpisodeLengths lengths = {4, 0, 6, 3, 5, 1, 7};
  const OrderKey key{.seed = 7, .epoch = 2};
  EXPECT_EQ(spelled(read_spans(lengths, key, {}, 3)[0]),
            "0.3 5.0 6.3 0.0 6.1 6.2 6.4 4.1 6.5 4.0 4.4 0.2 0.1 2.3 2.5 2.2 2.4 4.2 2.1 2.0 3.0 4.3 6.6 3.2 6.0 3.1");
  const std::vector<FramePairs> spans = read_spans(lengths, key, {2, 2}, 3);
  EXPECT_EQ(spelled(spans[0]), "0.3 5.0 4.1 0.0 0.2 0.1 4.0");
  EXPECT_EQ(spelled(spans[1]), "6.3 6.1 4.4 4.2 6.2 4.3");
  EXPECT_EQ(spelled(spans[2]), "2.3 6.4 6.5 6.6 6.0 2.5 2.2");
  EXPECT_EQ(spelled(spans[3]), "2.4 2.1 3.0 3.2 2.0 3.1");
}

TEST(CoveragePool, ReadsInOrderWithoutAShuffle) {
  const std::vector<FramePairs> spans = read_spans({2, 0, 3}, {.shuffle = false}, {.ranks = 2}, 1);
  EXPECT_EQ(spelled(spans[0]), "0.0 0.1 2.0");
  EXPECT_EQ(spelled(spans[1]), "2.1 2.2");
}

TEST(CoveragePool, AgreesWithAListOfTickets) {
  Random random(1);
  for (std::uint64_t round = 0; round < 300; ++round) {
    const FrameLine line = epoch_line(random_lengths(random), {.seed = round});
    const std::size_t pool_size = 1 + random.below(7);
    CoveragePool pool(line, pool_size, Random(round));

    Random same(round);
    FrameLine left = line;
    std::vector<std::size_t> slots;
    while (slots.size() < std::min(pool_size, line.size())) slots.push_back(slots.size());
    for (std::size_t admitted = slots.size(); pool.remaining() > 0;) {
      std::vector<std::size_t> tickets;
      for (std::size_t slot = 0; slot < slots.size(); ++slot)
        tickets.insert(tickets.end(), left[slots[slot]].size(), slot);
      std::size_t& drawn = slots[tickets[same.below(tickets.size())]];
      Draw expected{.stretch = drawn, .place = left[drawn].begin++};
      expected.evicts = left[drawn].size() == 0;
      if (expected.evicts && admitted < line.size()) expected.admits = drawn = admitted++;

      ASSERT_TRUE(pool.is_resident(expected.stretch));
      ASSERT_EQ(pool.next(), expected);
      ASSERT_EQ(pool.is_resident(expected.stretch), !expected.evicts);
      ASSERT_EQ(pool.admitted(), admitted);
      FrameLine rest = left;
      std::erase_if(rest, [](const Stretch& stretch) { return stretch.size() == 0; });
      ASSERT_EQ(pool.rest(), rest);
    }
    EXPECT_EQ(frames_in(left), 0U);
  }
}

TEST(CoveragePool, GivesEveryFrameOnceInEqualShares) {
  Random random(2);
  for (std::uint64_t round = 0; round < 300; ++round) {
    const EpisodeLengths lengths = random_lengths(random);
    const FramePairs all = every_frame(lengths);
    const SpanLayout layout = random_layout(random, Even::no);
    const std::vector<FramePairs> spans = read_spans(lengths, {round, round % 3}, layout, 1 + random.below(5));
    ASSERT_EQ(joined_and_sorted(spans), all);

    std::vector<std::size_t> of_rank(layout.ranks);
    for (std::size_t span = 0; span < spans.size(); ++span) {
      ASSERT_LE(spans[span].size() - all.size() / spans.size(), 1U);
      of_rank[span / layout.workers] += spans[span].size();
    }
    for (const std::size_t count : of_rank) ASSERT_LE(count - all.size() / layout.ranks, 1U);
  }
}

TEST(CoveragePool, PadsAndDropsAsLittleAsItMust) {
  Random random(3);
  for (std::uint64_t round = 0; round < 300; ++round) {
    const EpisodeLengths lengths = random_lengths(random);
    const FramePairs all = every_frame(lengths);
    const SpanLayout layout = random_layout(random, round % 2 == 0 ? Even::pad : Even::drop);
    const std::vector<FramePairs> spans = read_spans(lengths, {round}, layout, 3);
    const FramePairs read = joined_and_sorted(spans);
    const bool pads = layout.even == Even::pad;
    for (const FramePairs& span : spans) {
      ASSERT_EQ(span.size(), (all.size() + (pads ? spans.size() - 1 : 0)) / spans.size());
    }
    ASSERT_TRUE(pads ? std::ranges::includes(read, all) : std::ranges::includes(all, read));
  }
}

TEST(CoveragePool, ResumesInOtherLayoutsAgainAndAgain) {
  Random random(4);
  for (std::uint64_t round = 0; round < 300; ++round) {
    const EpisodeLengths lengths = random_lengths(random);
    const OrderKey key{round};
    const bool may_pad = round % 2 == 0;
    std::vector<EpochStage> stages;
    std::vector<FramePairs> handed;
    while (stages.size() < 3) {
      const Even even = random.below(2) == 0 ? Even::no : may_pad ? Even::pad : Even::drop;
      EpochStage stage{random_layout(random, even), 1 + random.below(4)};
      for (FramePairs& pairs : read_spans(lengths, key, stage.layout, stage.pool_size, stages)) {
        pairs.resize(random.below(pairs.size() / 2 + 2) % (pairs.size() + 1));
        stage.handed.push_back(pairs.size());
        handed.push_back(pairs);
      }
      stages.push_back(stage);
    }
    for (const FramePairs& pairs : read_spans(lengths, key, random_layout(random, Even::no), 2, stages)) {
      handed.push_back(pairs);
    }
    FramePairs read = joined_and_sorted(handed);
    if (may_pad) read.erase(std::unique(read.begin(), read.end()), read.end());
    ASSERT_EQ(read, every_frame(lengths));
  }
}

TEST(CoveragePool, ForgetsPaddingThatWasNotHandedOn) {
  const EpisodeLengths lengths = {5};
  const std::vector<EpochStage> stages = {{{.ranks = 4, .even = Even::pad}, 2, {0, 0, 0, 0}}};
  EXPECT_EQ(frames_in(line_after(lengths, {}, stages)), 5U);
}

TEST(CoveragePool, RefusesToSkipPastItsEnd) {
  CoveragePool pool({{0, 0, 3}}, 1, Random(0));
  EXPECT_THAT([&] { pool.skip(4); }, testing::fails_with("4 frames", "holds 3"));
}

FrameLine five_of_ten() { return epoch_line(EpisodeLengths(5, 10), {.shuffle = false}); }

TEST(SampledPool, DefersASwapAndCatchesUp) {
  // Three swaps in 50 draws fall due before draws 12, 24 and 36.
  SampledPool pool(five_of_ten(), 2, Random(0), {});
  std::string swaps;
  for (int draw = 0; pool.remaining() > 0; ++draw) {
    const auto is_fetched = [&](std::size_t stretch) { return stretch != 2 || draw >= 30; };
    EXPECT_EQ(pool.would_defer(is_fetched), draw >= 12 && draw < 30);
    pool.next(is_fetched);
    swaps += std::to_string(pool.progress().swaps);
  }
  EXPECT_EQ(swaps, std::string(30, '0') + std::string(6, '2') + std::string(14, '3'));
  EXPECT_EQ(pool.deferred_swaps(), 2U);
}

TEST(SampledPool, DrawsEachResidentFrameAlikeWithReplacement) {
  SampledPool pool({{0, 0, 10'000}, {1, 5'000, 35'000}}, 2, Random(5), {});
  std::set<std::pair<std::size_t, std::uint32_t>> seen;
  double from_first = 0;
  while (pool.remaining() > 0) {
    const Draw draw = pool.next([](std::size_t) { return true; });
    seen.emplace(draw.stretch, draw.place);
    from_first += draw.stretch == 0 ? 1 : 0;
  }
  // Four standard deviations, of a binomial count and of the 1 - 1/e that n draws reach.
  EXPECT_NEAR(from_first, 10'000, 350);
  EXPECT_NEAR(static_cast<double>(seen.size()), 25'285, 250);
}

TEST(SampledPool, AgreesWithAQueueAndResumes) {
  Random random(6);
  for (std::uint64_t round = 0; round < 300; ++round) {
    const FrameLine line = epoch_line(random_lengths(random), {round});
    const std::size_t pool_size = 1 + random.below(4);
    SampledPool pool(line, pool_size, Random(round), {});

    std::deque<std::size_t> residents;
    while (residents.size() < std::min(pool_size, line.size())) residents.push_back(residents.size());
    const std::size_t swaps = line.size() - residents.size();
    const std::uint64_t cadence = frames_in(line) / (swaps + 1);
    std::size_t due = 0;
    std::size_t fetched = residents.size();
    std::set<std::size_t> late;
    const auto is_fetched = [&](std::size_t stretch) { return stretch < fetched; };
    for (std::uint64_t draw = 0; draw < frames_in(line); ++draw) {
      fetched += random.below(5) == 0 ? 1 : 0;
      if (draw > 0 && draw % cadence == 0 && due < swaps) ++due;
      while (residents.front() < due && is_fetched(residents.back() + 1)) {
        residents.push_back(residents.back() + 1);
        residents.pop_front();
      }
      for (std::size_t swap = residents.front(); swap < due; ++swap) late.insert(swap);

      SampledPool resumed(line, pool_size, Random(round), pool.progress());
      const Draw drawn = pool.next(is_fetched);
      ASSERT_EQ(resumed.next(is_fetched), drawn);
      ASSERT_EQ(pool.admitted(), residents.back() + 1);
      ASSERT_EQ(std::ranges::count(residents, drawn.stretch), 1);
      ASSERT_LT(drawn.place, line[drawn.stretch].end);
      ASSERT_EQ(pool.deferred_swaps(), late.size());
    }
    EXPECT_EQ(pool.remaining(), 0U);
  }
}

TEST(SampledPool, RefusesProgressThatCannotBe) {
  EXPECT_THAT([] { SampledPool(five_of_ten(), 2, Random(0), {.draws = 11, .swaps = 1}); },
              testing::fails_with("11 draws and 1 swaps"));
}

}  // namespace
}  // namespace ommat
