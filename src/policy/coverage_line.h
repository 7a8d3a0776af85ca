#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "base/random.h"

namespace ommat {

// All that an epoch's order depends on, beside the episodes' lengths and the layout.
struct OrderKey {
  std::uint64_t seed = 0;
  std::uint64_t epoch = 0;
  bool shuffle = true;
};

// A part of one episode: the places [begin, end) in that episode's own order of frames.
struct Stretch {
  std::size_t episode = 0;
  std::uint32_t begin = 0;
  std::uint32_t end = 0;
  bool padding = false;  // it repeats a frame, only to make the counts equal

  [[nodiscard]] std::uint32_t size() const { return end - begin; }
  bool operator==(const Stretch&) const = default;
};

// Stretches end to end. None is empty.
using FrameLine = std::vector<Stretch>;

enum class Even { no, pad, drop };

struct SpanLayout {
  std::size_t ranks = 1;
  std::size_t workers = 1;  // of each rank
  Even even = Even::no;

  [[nodiscard]] std::size_t spans() const { return ranks * workers; }
  bool operator==(const SpanLayout&) const = default;
};

// The share of one (rank, worker).
struct LineSpan {
  FrameLine line;
  std::optional<Stretch> dropped;  // the one frame that Even::drop left out
};

// Checkpoints depend on these values.
enum class SeedUse : std::uint64_t { admission = 1, frames = 2, draws = 3 };

// A generator for one use of the key, apart from all others.
Random random_for(const OrderKey& key, SeedUse use, std::uint64_t first = 0, std::uint64_t second = 0);

// Every episode that has frames, whole, in the order of admission.
FrameLine epoch_line(std::span<const std::uint32_t> lengths, const OrderKey& key);

// The frame at each place of one episode.
std::vector<std::uint32_t> frame_order(std::size_t episode, std::uint32_t length, const OrderKey& key);

std::uint64_t frames_in(const FrameLine& line);

// Span `rank * workers + worker` is that worker's. The line is cut among the ranks first, so their counts too differ
// by at most one, however many workers they have. The longer ones come first.
std::vector<LineSpan> cut_line(const FrameLine& line, const SpanLayout& layout);

}  // namespace ommat
