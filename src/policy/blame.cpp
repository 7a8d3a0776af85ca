#include "policy/blame.h"

#include <algorithm>

namespace ommat {

BlamePolicy::Action BlamePolicy::after_error(Fault fault, bool job_is_ending, Instant now) {
  if (fault == Fault::bad_input || fault == Fault::context_exceeded) return Action::fail_item;
  if (fault == Fault::cancelled || job_is_ending) return Action::halt_job;
  if (fault != Fault::overloaded) return Action::probe;
  if (!overloaded_since_) overloaded_since_ = now;
  return now - *overloaded_since_ >= patience_ ? Action::halt_job : Action::back_off;
}

BlamePolicy::Action BlamePolicy::after_probe(bool service_is_up, int failures) {
  if (!service_is_up) return Action::halt_job;
  if (has_answers_ && failures < kFailuresBeforeBlame) return Action::retry;
  if (++blamed_in_a_row_ > kMostBlamedInARow) return Action::halt_job;
  // A server that answers a text probe may still fail on every picture, so blame needs one real answer.
  return has_answers_ ? Action::fail_item : Action::defer;
}

std::chrono::milliseconds BlamePolicy::back_off(int waits) {
  return std::chrono::milliseconds(std::min(100 << std::min(waits, 6), 5000));
}

}  // namespace ommat
