#pragma once

#include <stop_token>
#include <string_view>

#include "base/error.h"
#include "base/time.h"

namespace ommat {

// When work on a file must end. By default there is no limit.
struct Deadline {
  // Not Instant::max(): a condition variable may add it to the calendar's time, overflow, and spin in place of
  // sleeping.
  static constexpr Instant kNever{std::chrono::years(100)};

  std::stop_token stop;
  Instant at = kNever;

  void check(std::string_view name) const {
    if (stop.stop_requested()) throw cancelled();
    if (at != kNever && Clock::now() >= at) {
      throw bad_input("{}: reading it takes longer than is allowed; use a shorter or smaller file, or fewer frames",
                      name);
    }
  }
};

}  // namespace ommat
