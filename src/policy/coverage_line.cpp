#include "policy/coverage_line.h"

#include <algorithm>
#include <numeric>
#include <utility>

namespace ommat {
namespace {

// Fisher and Yates, from the back.
template <typename Index>
std::vector<Index> seeded_permutation(Index count, bool shuffle, Random random) {
  std::vector<Index> order(count);
  std::iota(order.begin(), order.end(), Index{0});
  for (Index left = count; shuffle && left > 1; --left) std::swap(order[left - 1], order[random.below(left)]);
  return order;
}

std::uint64_t equal_share(std::uint64_t total, std::size_t parts, std::size_t part) {
  return total / parts + (part < total % parts ? 1 : 0);
}

void pad_span(LineSpan& span, const FrameLine& whole) {
  // A frame of an episode that the span reads anyway.
  const Stretch& from = span.line.empty() ? whole.front() : span.line.back();
  span.line.push_back({from.episode, from.begin, from.begin + 1, /*padding=*/true});
}

void shorten_span(LineSpan& span) {
  Stretch& last = span.line.back();
  span.dropped = {last.episode, last.end - 1, last.end};
  if (--last.end == last.begin) span.line.pop_back();
}

}  // namespace

Random random_for(const OrderKey& key, SeedUse use, std::uint64_t first, std::uint64_t second) {
  std::uint64_t state = key.seed;
  for (const std::uint64_t value : {key.epoch, static_cast<std::uint64_t>(use), first, second}) {
    state = Random(state).next() ^ value;
  }
  return Random(Random(state).next());
}

FrameLine epoch_line(std::span<const std::uint32_t> lengths, const OrderKey& key) {
  FrameLine line;
  for (const std::size_t episode :
       seeded_permutation(lengths.size(), key.shuffle, random_for(key, SeedUse::admission))) {
    if (lengths[episode] > 0) line.push_back({episode, 0, lengths[episode]});
  }
  return line;
}

std::vector<std::uint32_t> frame_order(std::size_t episode, std::uint32_t length, const OrderKey& key) {
  return seeded_permutation(length, key.shuffle, random_for(key, SeedUse::frames, episode));
}

std::uint64_t frames_in(const FrameLine& line) {
  std::uint64_t frames = 0;
  for (const Stretch& stretch : line) frames += stretch.size();
  return frames;
}

std::vector<LineSpan> cut_line(const FrameLine& line, const SpanLayout& layout) {
  const std::uint64_t total = frames_in(line);
  const std::uint64_t least = total / layout.spans();
  const bool uneven = total % layout.spans() != 0;

  std::vector<LineSpan> spans(layout.spans());
  auto next = line.begin();
  Stretch rest;
  for (std::size_t index = 0; index < spans.size(); ++index) {
    const std::uint64_t of_rank = equal_share(total, layout.ranks, index / layout.workers);
    const std::uint64_t count = equal_share(of_rank, layout.workers, index % layout.workers);
    LineSpan& span = spans[index];
    for (std::uint64_t wanted = count; wanted > 0;) {
      if (rest.size() == 0) rest = *next++;
      const auto taken = static_cast<std::uint32_t>(std::min<std::uint64_t>(wanted, rest.size()));
      span.line.push_back({rest.episode, rest.begin, rest.begin + taken});
      rest.begin += taken;
      wanted -= taken;
    }
    if (layout.even == Even::pad && uneven && count == least) pad_span(span, line);
    if (layout.even == Even::drop && count > least) shorten_span(span);
  }
  return spans;
}

}  // namespace ommat
