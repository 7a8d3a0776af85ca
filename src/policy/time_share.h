#pragma once

#include "base/time.h"

namespace ommat {

// Divides time between two kinds of work while both are waiting: the background gets one part for every `ratio` of
// the foreground.
class TimeShare {
 public:
  // The background's turn comes only once it is owed more than `least_turn`.
  TimeShare(int ratio, Duration least_turn) : ratio_(ratio), least_turn_(least_turn) {}

  [[nodiscard]] bool is_background_turn() const { return owed_ > least_turn_; }

  // Whichever kind had the turn has run for `time`.
  void end_turn(Duration time) { owed_ += is_background_turn() ? -time : time / ratio_; }

  // Time that only one kind wanted is neither saved up nor held against it.
  void reset() { owed_ = {}; }

 private:
  int ratio_;
  Duration least_turn_;
  Duration owed_{};
};

}  // namespace ommat
