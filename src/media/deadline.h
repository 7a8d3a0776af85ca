#pragma once

#include <stop_token>
#include <string_view>

#include "base/error.h"
#include "base/time.h"

namespace ommat {

// When work on a file must end. By default there is no limit.
struct Deadline {
  std::stop_token stop;
  Instant at = Instant::max();

  void check(std::string_view name) const {
    if (stop.stop_requested()) throw cancelled();
    if (at != Instant::max() && Clock::now() >= at) {
      throw bad_input("{}: reading it takes longer than is allowed; use a shorter or smaller file, or fewer frames",
                      name);
    }
  }
};

}  // namespace ommat
