#include "base/answer.h"

namespace ommat {

bool Answer::add(const Event& event) {
  const auto choice = [this](std::size_t index) -> Choice& {
    if (index >= choices.size()) choices.resize(index + 1);
    return choices[index];
  };
  if (const auto* error = std::get_if<Error>(&event)) throw *error;
  if (const auto* delta = std::get_if<Delta>(&event)) {
    choice(delta->choice).text += delta->text;
    choice(delta->choice).reasoning += delta->reasoning;
    if (delta->scores) choice(delta->choice).scores.push_back(*delta->scores);
  }
  if (const auto* called = std::get_if<Called>(&event)) choice(called->choice).tool_calls.push_back(called->call);
  if (const auto* ended = std::get_if<ChoiceEnded>(&event)) {
    choice(ended->choice).reason = ended->reason;
    choice(ended->choice).stop_string = ended->stop_string;
  }
  if (const auto* finished = std::get_if<Finished>(&event)) end = *finished;
  return std::holds_alternative<Finished>(event);
}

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
  for (Answer answer;;) {
    const Event event = next();
    if (answer.add(event)) return answer;
    if (const auto* delta = std::get_if<Delta>(&event); delta != nullptr && on_delta) on_delta(*delta);
  }
}

}  // namespace ommat
