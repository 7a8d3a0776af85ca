#include "journal/asker.h"

#include <mutex>
#include <utility>

namespace ommat {

struct JobAsker::Watch {
  explicit Watch(std::optional<Duration> timeout) : policy(timeout) {}

  void see(const Event& event) {
    const std::scoped_lock lock(mutex);
    policy.after_event(Clock::now());
    if (std::holds_alternative<Finished>(event) || std::holds_alternative<Error>(event)) policy.after_last_event();
  }

  std::mutex mutex;
  StallPolicy policy;
};

JobAsker::JobAsker(const Submit& submit, std::optional<Duration> stall_timeout)
    : submit_(submit), watch_(std::make_shared<Watch>(stall_timeout)) {}

std::vector<Answer> JobAsker::answer(std::vector<Request> requests, const std::stop_token& stop,
                                     const std::function<void()>& on_submitted) const {
  const ChildStop item_stop(stop);
  std::vector<AnswerReader> readers(requests.size());
  for (std::size_t i = 0; i < readers.size(); ++i) {
    const auto sink = [watch = watch_, read = readers[i].sink()](Event event) {
      watch->see(event);
      read(std::move(event));
    };
    requests[i].lane = Lane::bulk;
    submit_(std::move(requests[i]), sink, item_stop.token());
    const std::scoped_lock lock(watch_->mutex);
    watch_->policy.after_submit(Clock::now());
  }
  if (on_submitted) on_submitted();
  std::vector<Answer> answers;
  answers.reserve(readers.size());
  for (AnswerReader& reader : readers) answers.push_back(reader.read());
  return answers;
}

JobAsker::Stall JobAsker::check_stall() const {
  const std::scoped_lock lock(watch_->mutex);
  const Instant now = Clock::now();
  return {watch_->policy.check(now), watch_->policy.silence(now)};
}

}  // namespace ommat
