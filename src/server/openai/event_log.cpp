#include "server/openai/event_log.h"

#include <fmt/format.h>
#include <algorithm>
#include <functional>
#include <utility>

namespace ommat::openai {

void EventLog::append(std::string_view data, std::string_view name) {
  const std::string id_line = options_.with_ids ? fmt::format("id: {}\n", count() + 1) : "";
  const std::string name_line = name.empty() ? "" : fmt::format("event: {}\n", name);
  events_.push_back(fmt::format("{}{}data: {}\n\n", id_line, name_line, data));
  if (options_.kept) bytes_ += sizeof(std::string) + events_.back().size();
}

void EventLog::catch_up(Follower& follower) const {
  std::string missed;
  for (; follower.next < count(); ++follower.next) missed += events_.at(follower.next - dropped_);
  if (!missed.empty()) follower.reply->write(std::move(missed));
}

void EventLog::flush() {
  std::erase_if(followers_, std::mem_fn(&Follower::has_left));
  for (Follower& follower : followers_) catch_up(follower);
  if (!options_.kept) dropped_ += std::exchange(events_, {}).size();
}

void EventLog::close() {
  flush();
  closed_ = true;
  for (const Follower& follower : std::exchange(followers_, {})) follower.reply->end_stream();
}

void EventLog::follow(std::shared_ptr<Reply> reply, std::size_t skipped) {
  Follower follower{std::move(reply), skipped};
  follower.reply->begin_stream();
  catch_up(follower);
  if (closed_) return follower.reply->end_stream();
  std::erase_if(followers_, std::mem_fn(&Follower::has_left));
  followers_.push_back(std::move(follower));
}

bool EventLog::is_followed() const { return !std::ranges::all_of(followers_, &Follower::has_left); }

}  // namespace ommat::openai
