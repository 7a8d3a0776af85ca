#include "base/answer.h"

namespace ommat {

EventSink AnswerReader::sink() const {
  return [queue = queue_](Event event) {
    const std::scoped_lock lock(queue->mutex);
    queue->events.push_back(std::move(event));
    queue->filled.notify_one();
  };
}

Event AnswerReader::next() {
  std::unique_lock lock(queue_->mutex);
  queue_->filled.wait(lock, [&] { return !queue_->events.empty(); });
  Event event = std::move(queue_->events.front());
  queue_->events.pop_front();
  return event;
}

Answer AnswerReader::read(const std::function<void(const Delta&)>& on_delta) {
  Answer answer;
  for (;;) {
    Event event = next();
    if (const auto* error = std::get_if<Error>(&event)) throw *error;
    if (const auto* end = std::get_if<Finished>(&event)) {
      answer.end = *end;
      return answer;
    }
    auto& delta = std::get<Delta>(event);
    if (on_delta) on_delta(delta);
    answer.text += delta.text;
    if (delta.scores) answer.scores.push_back(std::move(*delta.scores));
  }
}

}  // namespace ommat
