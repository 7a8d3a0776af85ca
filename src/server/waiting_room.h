#pragma once

#include <algorithm>
#include <mutex>

#include "base/request.h"
#include "server/http/api_error.h"

namespace ommat {

// Counts the requests that wait for something, up to a bound. Bulk requests may take only half of the places, so they
// cannot shut interactive ones out. Any thread may use it.
class WaitingRoom {
 public:
  // Throws a 503 if the room has no place for that lane.
  class Place {
   public:
    Place(WaitingRoom& room, Lane lane) : room_(room), lane_(lane) {
      const std::lock_guard lock(room_.mutex_);
      room_.refuse_if_full(lane_);
      ++room_.taken_;
      if (lane_ == Lane::bulk) ++room_.taken_by_bulk_;
    }
    Place(const Place&) = delete;
    Place& operator=(const Place&) = delete;

    ~Place() {
      const std::lock_guard lock(room_.mutex_);
      --room_.taken_;
      if (lane_ == Lane::bulk) --room_.taken_by_bulk_;
      room_.last_wait_ = Clock::now() - since_;
    }

   private:
    WaitingRoom& room_;
    Lane lane_;
    Instant since_ = Clock::now();
  };

  explicit WaitingRoom(std::size_t places) : places_(places) {}

  // Throws as a Place would.
  void check(Lane lane) const {
    const std::lock_guard lock(mutex_);
    refuse_if_full(lane);
  }

 private:
  void refuse_if_full(Lane lane) const {
    if (taken_ < places_ && (lane == Lane::interactive || taken_by_bulk_ < places_ / 2)) return;
    // In a quarter of one request's wait, about a quarter of the places come free.
    const Duration retry = std::clamp<Duration>(last_wait_ / 4, std::chrono::seconds(1), std::chrono::seconds(30));
    throw unavailable("queue_full", "the server's queue is full; try again soon", retry);
  }

  mutable std::mutex mutex_;
  std::size_t places_;
  std::size_t taken_ = 0;
  std::size_t taken_by_bulk_ = 0;
  Duration last_wait_{};
};

}  // namespace ommat
