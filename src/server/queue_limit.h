#pragma once

#include <algorithm>
#include <mutex>

#include "base/request.h"
#include "policy/interactive_share.h"
#include "server/http/http_error.h"

namespace ommat {

inline HttpError queue_full(Duration retry_after = std::chrono::seconds(1)) {
  return unavailable("queue_full", "the server's queue is full; try again soon", retry_after);
}

// Counts the requests that wait for something, up to a bound. Bulk requests may take only half of the slots, so they
// cannot shut interactive ones out. Any thread may use it.
class QueueLimit {
 public:
  // Throws a 503 if there is no slot for that lane.
  class Slot {
   public:
    Slot(QueueLimit& queue, Lane lane) : queue_(queue), lane_(lane) {
      const std::lock_guard lock(queue_.mutex_);
      queue_.refuse_if_full(lane_);
      ++queue_.taken_;
      if (lane_ == Lane::bulk) ++queue_.taken_by_bulk_;
    }
    Slot(const Slot&) = delete;
    Slot& operator=(const Slot&) = delete;

    ~Slot() {
      const std::lock_guard lock(queue_.mutex_);
      --queue_.taken_;
      if (lane_ == Lane::bulk) --queue_.taken_by_bulk_;
      queue_.last_wait_ = Clock::now() - since_;
    }

   private:
    QueueLimit& queue_;
    Lane lane_;
    Instant since_ = Clock::now();
  };

  explicit QueueLimit(std::size_t slots) : slots_(slots) {}

  // Throws as a Slot would.
  void check(Lane lane) const {
    const std::lock_guard lock(mutex_);
    refuse_if_full(lane);
  }

 private:
  void refuse_if_full(Lane lane) const {
    const bool bulk_fits = free_for_bulk(slots_ - taken_by_bulk_, slots_, {.one_in = 2, .rounds_up = true}) > 0;
    if (taken_ < slots_ && (lane == Lane::interactive || bulk_fits)) return;
    // In a quarter of one request's wait, about a quarter of the slots come free.
    throw queue_full(std::clamp<Duration>(last_wait_ / 4, std::chrono::seconds(1), std::chrono::seconds(30)));
  }

  mutable std::mutex mutex_;
  std::size_t slots_;
  std::size_t taken_ = 0;
  std::size_t taken_by_bulk_ = 0;
  Duration last_wait_{};
};

}  // namespace ommat
