#pragma once

#include <cstdint>
#include <list>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "base/request.h"
#include "base/time.h"
#include "policy/fair_share.h"

namespace ommat {

struct BatcherLimits {
  std::size_t max_batch = 64;
  std::size_t max_tokens = 8192;
  Duration max_wait{};
  Duration promote_after = std::chrono::seconds(60);
};

// The waiting queue: two lanes that form one queue, interactive before bulk. Within a lane, tenants take turns by
// tokens, and each tenant's requests are in arrival order.
class Batcher {
 public:
  using Id = std::uint64_t;

  struct Entry {
    Id id = 0;
    std::size_t tokens = 0;
    Lane lane = Lane::interactive;  // a promoted request's is interactive
    Instant arrival;
  };

  // What the engine can take now. Unlike the limits, it applies even to a single request.
  struct Capacity {
    std::size_t requests = SIZE_MAX;
    std::size_t tokens = SIZE_MAX;
    // Bulk requests join a batch only while it stays within these, so that some capacity is kept for the other lane.
    std::size_t bulk_requests = SIZE_MAX;
    std::size_t bulk_tokens = SIZE_MAX;
  };

  explicit Batcher(const BatcherLimits& limits) : limits_(limits) {}

  // A taker that is always free calls take() before this, so a request that comes at a deadline misses that batch.
  void add(Id id, std::size_t tokens, Lane lane, Instant now, const std::string& tenant = {});
  void cancel(Id id, Instant now);

  // The longest run from the front that fits the limits and the capacity, if a batch is ready.
  std::vector<Entry> take(const Capacity& room, Instant now);
  // The same, ready or not.
  std::vector<Entry> flush(const Capacity& room, Instant now);

  // When the oldest request will have waited long enough, unless the queue is empty.
  [[nodiscard]] std::optional<Instant> deadline() const;
  [[nodiscard]] std::size_t waiting(Lane lane) const;

 private:
  using Queue = FairQueue<Id>;

  struct Place {
    Entry entry;
    Queue::Place in_queue;
    std::list<Instant>::iterator arrival;
    std::list<Id>::iterator unpromoted;  // only in the bulk lane
  };

  Queue& queue_of(Lane lane) { return lane == Lane::interactive ? interactive_ : bulk_; }
  void promote(Instant now);
  void forget(Id id);

  BatcherLimits limits_;
  Queue interactive_;
  Queue bulk_;
  std::list<Instant> arrivals_;
  std::list<Id> unpromoted_;  // the bulk lane, in arrival order
  std::unordered_map<Id, Place> places_;
  std::size_t tokens_ = 0;
};

}  // namespace ommat
