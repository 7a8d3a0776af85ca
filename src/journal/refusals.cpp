#include "journal/refusals.h"

#include <algorithm>
#include <iterator>
#include <utility>

namespace ommat {
namespace {

// `request` with its own settings and system prompt, about something that no server has reason to refuse.
Request control_request(Request request, Control control) {
  std::vector<Part>& parts = request.messages.back().parts;
  const bool has_media =
      !std::ranges::all_of(parts, [](const Part& part) { return std::holds_alternative<std::string>(part); });
  parts.clear();
  if (has_media && control == Control::picture) parts.push_back(plain_picture("a plain picture"));
  parts.emplace_back(std::string("Hello"));
  return request;
}

}  // namespace

Part plain_picture(std::string name) {
  Image white({96, 96});
  std::ranges::fill(white.pixels, UINT8_MAX);
  return Pixels{std::move(name), std::make_shared<const Image>(std::move(white)), Detail::low};
}

std::uint64_t HeldRefusals::start_item() {
  const std::scoped_lock lock(mutex_);
  return started_++;
}

void HeldRefusals::hold(Origin origin, Journal::Entry refusal) {
  const std::scoped_lock lock(mutex_);
  run_of(origin).hold(std::move(refusal), started_);
}

HeldRefusals::Entries HeldRefusals::after_answer(const JobItem& item, std::uint64_t number) {
  const std::scoped_lock lock(mutex_);
  last_answered_ = item;
  Entries released = unread_.release_before(number);
  std::ranges::move(refused_.release_before(number), std::back_inserter(released));
  return released;
}

HeldRefusals::Entries HeldRefusals::settle(Origin origin, bool is_last, bool has_answers, const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  const Control control = control_for(run_of(origin).size(), is_last, has_answers);
  if (control == Control::not_yet) return {};
  Entries refusals = run_of(origin).release_before(started_);
  const std::optional<JobItem> answered = last_answered_;
  lock.unlock();

  const auto& [item, result] = refusals.back();
  const bool is_jobs_fault = origin == Origin::source ? is_source_gone(answered, stop)
                                                      : control != Control::none && is_refused(item, control, stop);
  if (stop.stop_requested()) throw cancelled();
  if (!is_jobs_fault) return refusals;
  throw failure("{}, so no item is blamed. The last error: {}",
                origin == Origin::source ? "the source can no longer be read" : "even a plain test request is refused",
                result.error.value_or(""));
}

bool HeldRefusals::is_source_gone(const std::optional<JobItem>& answered, const std::stop_token& stop) const {
  if (work_.is_source_gone && work_.is_source_gone()) return true;
  try {
    return answered && work_.ask(*answered, stop).empty();
  } catch (const Error&) {
    return true;
  }
}

bool HeldRefusals::is_refused(const JobItem& like, Control control, const std::stop_token& stop) const {
  bool is_submitted = false;
  try {
    asker_.answer({control_request(work_.ask(like, stop).at(0), control)}, stop, [&] { is_submitted = true; });
    return false;
  } catch (const Error& error) {
    return is_submitted && is_refusal(error.fault());
  }
}

}  // namespace ommat
