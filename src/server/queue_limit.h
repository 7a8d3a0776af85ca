#pragma once

#include <algorithm>
#include <map>
#include <mutex>
#include <string>

#include "base/request.h"
#include "policy/fair_share.h"
#include "policy/interactive_share.h"
#include "server/http/http_error.h"

namespace ommat {

inline HttpError queue_full(Duration retry_after = std::chrono::seconds(1)) {
  return unavailable("queue_full", "the server's queue is full; try again soon", retry_after);
}

// Counts the requests that wait for something, up to a bound. Bulk requests may take only half of the slots, so they
// cannot shut interactive ones out. One key's backlog never shuts out another's share. Any thread may use it.
class QueueLimit {
 public:
  // Throws a 503 if there is no slot for that lane and key.
  class Slot {
   public:
    Slot(QueueLimit& queue, Lane lane, std::string key) : queue_(queue), lane_(lane), key_(std::move(key)) {
      const std::lock_guard lock(queue_.mutex_);
      queue_.refuse_if_full(lane_, key_);
      queue_.count(lane_, key_, 1);
    }
    Slot(const Slot&) = delete;
    Slot& operator=(const Slot&) = delete;

    ~Slot() {
      const std::lock_guard lock(queue_.mutex_);
      queue_.count(lane_, key_, -1);
      queue_.last_wait_ = Clock::now() - since_;
    }

   private:
    QueueLimit& queue_;
    Lane lane_;
    std::string key_;
    Instant since_ = Clock::now();
  };

  QueueLimit(std::size_t slots, std::size_t keys) : slots_(slots), keys_(keys) {}

  // Throws as a Slot would.
  void check(Lane lane, const std::string& key) {
    const std::lock_guard lock(mutex_);
    refuse_if_full(lane, key);
  }

 private:
  struct Taken {
    std::int64_t all = 0;
    std::int64_t bulk = 0;
  };

  void count(Lane lane, const std::string& key, int change) {
    for (Taken* taken : {&taken_, &taken_by_key_[key]}) {
      taken->all += change;
      if (lane == Lane::bulk) taken->bulk += change;
    }
  }

  void refuse_if_full(Lane lane, const std::string& key) {
    const Taken& own = taken_by_key_[key];
    const std::uint64_t bulk_slots = free_for_bulk(slots_, slots_, {.one_in = 2, .rounds_up = true});
    if (has_fair_slot(own.all, taken_.all, slots_, keys_) &&
        (lane == Lane::interactive || has_fair_slot(own.bulk, taken_.bulk, bulk_slots, keys_))) {
      return;
    }
    // In a quarter of one request's wait, about a quarter of the slots come free.
    throw queue_full(std::clamp<Duration>(last_wait_ / 4, std::chrono::seconds(1), std::chrono::seconds(30)));
  }

  std::mutex mutex_;
  std::size_t slots_;
  std::size_t keys_;
  Taken taken_;
  std::map<std::string, Taken> taken_by_key_;
  Duration last_wait_{};
};

}  // namespace ommat
