#pragma once

#include <cstdint>
#include <optional>

#include "base/time.h"
#include "base/units.h"
#include "lerobot/item.h"
#include "lerobot/selection.h"
#include "policy/coverage_line.h"

namespace ommat {

inline constexpr std::size_t kMaxPoolSize = 4096;  // and the most episodes fetched ahead
inline constexpr std::size_t kMaxSpans = 1 << 20;  // ranks times loader workers
inline constexpr int kMaxStreamThreads = 256;      // that decode, and that fetch
inline constexpr int kMaxSubranges = 64;
inline constexpr int kStreamConnections = 64;  // of one rank, by default

enum class Coverage { exact, sampled };

// Whose part of an epoch a stream reads.
struct StreamShare {
  SpanLayout layout;
  std::size_t rank = 0;
  std::size_t worker = 0;

  [[nodiscard]] std::size_t span() const { return rank * layout.workers + worker; }
};

struct StreamOptions {
  Selection selection;
  ItemOptions item;

  Coverage coverage = Coverage::exact;
  OrderKey order;
  std::size_t pool_size = 32;
  StreamShare share;

  // The rest changes only how fast items come. What is absent is shared out among a rank's loader workers.
  std::size_t prefetch_episodes = 16;
  int subranges = 4;
  std::optional<int> fetch_workers;  // each has `subranges` connections
  std::optional<int> threads;
  std::uint64_t cache_bytes = 384 * kMiB;
  std::uint64_t decode_bytes = 512 * kMiB;
};

// Since the pass over the epoch began, or was resumed.
struct StreamReport {
  std::uint64_t items = 0;
  Duration fill_wait{};    // the reader waited for an episode of the first pool
  Duration refill_wait{};  // for a later episode
  Duration decode_wait{};  // for frames whose bytes were there
  std::uint64_t deferred_swaps = 0;
  std::uint64_t fetched_bytes = 0;
  std::uint64_t requests = 0;
  std::uint64_t retries = 0;
  std::uint64_t peak_cache_bytes = 0;
  std::uint64_t decoded_gops = 0;
};

}  // namespace ommat
