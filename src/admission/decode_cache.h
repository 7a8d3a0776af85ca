#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <string_view>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "admission/asset.h"
#include "admission/memory_budget.h"
#include "base/hash.h"
#include "base/notice.h"

namespace ommat {

inline constexpr std::uint64_t kMaxIdleDecodedBytes = 32 * kMiB;

// What a backend makes of one asset.
struct Decoded {
  struct Tile {
    Fingerprint fingerprint;
    std::shared_ptr<const Frames> pixels;
  };

  std::vector<Tile> tiles;  // for a local model
  std::vector<Part> parts;  // for an upstream
  std::string text_layer;   // of a page
  std::uint64_t bytes = 0;
  Notices notices;  // the cache collects them, and raises them for each request
};

// Lets the requests about one asset share its decoding. Any thread may use it.
//
// It lives in the part of the memory budget that nobody has reserved, and shrinks for every reservation, so it never
// makes a request wait. A request that finds its asset here reserves the same memory as one that decodes it.
class DecodeCache {
 public:
  struct Stats {
    std::uint64_t hits = 0;
    std::uint64_t decoded = 0;
    std::uint64_t bytes = 0;
  };

  struct Found {
    std::shared_ptr<const Decoded> decoded;
    std::shared_ptr<const void> use;  // the entry is idle once no request holds this
  };

  // The least recently used of the idle entries go when they take more than `max_idle_bytes`.
  DecodeCache(const MemoryBudget& memory_budget, std::uint64_t max_idle_bytes)
      : memory_budget_(memory_budget), max_idle_bytes_(max_idle_bytes) {}

  // Each backend takes one, since each makes something else of the same asset.
  [[nodiscard]] std::uint64_t new_backend_id() { return next_backend_id_++; }

  // Calls `decode` unless the result is here. Of several callers at once, one decodes and the others wait; if it fails,
  // the next takes over. The caller must hold its reservation already, so that whoever decodes waits for nothing.
  [[nodiscard]] Found get(const Asset& asset, std::uint64_t backend_id, std::string_view salt, const Deadline& deadline,
                          const std::function<Decoded()>& decode);

  // Drops entries until they fit beside the budget's reservations. Call it before using a new reservation.
  void make_room();

  [[nodiscard]] Stats stats() const;

 private:
  class Use;

  struct Entry {
    Fingerprint key;
    std::shared_ptr<const Decoded> decoded;
    std::uint64_t bytes = 0;
    std::weak_ptr<const Use> use;
  };
  using Entries = std::list<Entry>;

  void trim_idle();
  // These need the mutex held.
  [[nodiscard]] Found take(Entries::iterator entry);
  void evict(Entries::iterator entry, Entries& evicted);

  const MemoryBudget& memory_budget_;
  const std::uint64_t max_idle_bytes_;
  std::atomic<std::uint64_t> next_backend_id_ = 0;

  mutable std::mutex mutex_;
  std::condition_variable_any decoding_ended_;
  std::unordered_set<Fingerprint, FingerprintHash> decoding_;
  Entries entries_;  // the most recently used first
  std::unordered_map<Fingerprint, Entries::iterator, FingerprintHash> by_key_;
  Stats stats_;
};

// The one for media_budget().
DecodeCache& decode_cache();

}  // namespace ommat
