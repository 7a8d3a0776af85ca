#pragma once

#include "base/time.h"

namespace ommat {

// Divides time between two kinds of work while both are waiting: the lesser gets one part for every `ratio` of the
// other.
class TimeShare {
 public:
  // The lesser kind's turn comes only once it is owed more than `least_turn`.
  TimeShare(int ratio, Duration least_turn) : ratio_(ratio), least_turn_(least_turn) {}

  [[nodiscard]] bool is_lessers_turn() const { return owed_ > least_turn_; }

  void greater_ran(Duration time) { owed_ += time / ratio_; }
  void lesser_ran(Duration time) { owed_ -= time; }

  // Time that only one kind wanted is neither saved up nor held against it.
  void reset() { owed_ = {}; }

 private:
  int ratio_;
  Duration least_turn_;
  Duration owed_{};
};

}  // namespace ommat
