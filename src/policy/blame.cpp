#include "policy/blame.h"

#include <algorithm>

namespace ommat {

BlamePolicy::Action BlamePolicy::after_error(Fault fault, bool job_is_ending, Instant now) {
  if (is_refusal(fault)) return Action::fail_item;
  if (fault == Fault::cancelled || job_is_ending) return Action::halt_job;
  if (fault != Fault::overloaded) return Action::probe;
  if (!overloaded_since_) overloaded_since_ = now;
  return now - *overloaded_since_ >= patience_ ? Action::halt_job : Action::back_off;
}

BlamePolicy::Action BlamePolicy::after_probe(bool service_is_up, int failures) {
  if (!service_is_up) return Action::halt_job;
  if (are_independent_) return failures < kFailuresBeforeBlame ? Action::retry : Action::fail_item;
  if (has_answers_ && failures < kFailuresBeforeBlame) return Action::retry;
  if (++blamed_in_a_row_ > kMostBlamedInARow) return Action::halt_job;
  // A server that answers a text probe may still fail on every picture, so blame needs one real answer.
  return has_answers_ ? Action::fail_item : Action::defer;
}

std::chrono::milliseconds BlamePolicy::back_off(int waits) {
  return std::chrono::milliseconds(std::min(100 << std::min(waits, 6), 5000));
}

Control control_for(std::size_t refusals, bool is_last, bool has_answers) {
  if (refusals >= kLongRefusalRun) return Control::picture;
  if (refusals == 0 || !is_last) return Control::not_yet;
  if (refusals == 1) return Control::none;
  return has_answers ? Control::text : Control::picture;
}

StallPolicy::StallPolicy(std::optional<Duration> timeout) : timeout_(timeout) {
  if (timeout_) warn_after_ = std::min(warn_after_, *timeout_ / 2);
}

void StallPolicy::after_submit(Instant now) {
  if (waiting_++ == 0) last_sign_ = now;
}

StallPolicy::Action StallPolicy::check(Instant now) {
  if (timeout_ && silence(now) >= *timeout_ && has_warned_) return Action::halt_job;
  if (silence(now) < warn_after_) return Action::wait;
  warn_after_ *= 2;
  has_warned_ = true;
  return Action::warn;
}

}  // namespace ommat
