#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <stop_token>
#include <vector>

#include "base/byte_source.h"
#include "base/time.h"
#include "base/units.h"

namespace ommat {

class FetchWorkers;

struct PrefetchOptions {
  std::uint64_t budget_bytes = 512 * kMiB;
  int subranges = 4;     // how many parts of one range are fetched at once
  int connections = 16;  // the most parts in flight at once; each takes a thread, started when first needed
  std::uint64_t min_subrange_bytes = 64 * kKiB;  // a range is not split into smaller parts
};

struct PrefetchStats {
  std::uint64_t resident_bytes = 0;
  std::uint64_t peak_resident_bytes = 0;
  std::uint64_t fetched_bytes = 0;
  std::uint64_t read_through_bytes = 0;
};

// A whole file, of which some ranges are fetched ahead. A read waits for the parts of them that it touches, and reads
// anything else from the file itself. Dropping it cancels what is in flight and frees its bytes.
class Prefetched : public ByteSource {
 public:
  // Whether wait() would return, or throw, at once.
  [[nodiscard]] virtual bool ready() const = 0;
  // Until all its ranges are there. Throws what their fetch threw.
  virtual void wait(const std::stop_token& stop) const = 0;
  // How long wait() and reads have been blocked waiting for the network, reads of other ranges included.
  [[nodiscard]] virtual Duration waited() const = 0;
};

// Fetches byte ranges ahead of need, in the order asked, except that those a reader waits for go first. The budget is
// never exceeded: ranges that do not fit stay queued until others are dropped. Till then they count as ready and are
// read from the file itself, so a working set above the budget is slower but never hangs.
// Any number of threads may use it, and so may a forked child. What it returned may outlive it.
class Prefetcher {
 public:
  explicit Prefetcher(const PrefetchOptions& options = {});

  // Returns at once. Ranges may overlap and come in any order. A file on disk is ready at once and is not copied.
  [[nodiscard]] std::shared_ptr<const Prefetched> fetch(SharedSource source, std::vector<ByteRange> ranges) const;

  [[nodiscard]] PrefetchStats stats() const;

 private:
  [[nodiscard]] std::shared_ptr<FetchWorkers> workers() const;

  PrefetchOptions options_;
  mutable std::mutex mutex_;
  mutable std::shared_ptr<FetchWorkers> workers_;  // made anew in a forked child
};

}  // namespace ommat
