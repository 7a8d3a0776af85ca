#include "base/answer.h"

#include "base/ascii.h"
#include "base/notice.h"
#include "base/option.h"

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

Error withheld_by_filter() {
  return bad_input("the upstream's content filter withheld the answer; change the prompt, or use another model");
}

void check_content_filter(const Answer& answer) {
  const Answer::Choice& choice = answer.choices.front();
  if (choice.reason != FinishReason::content_filter) return;
  if (ascii::trim(choice.text).empty()) throw withheld_by_filter();
  raise_notice("answers were cut short by the upstream's content filter");
}

Error only_reasoning() {
  return bad_input("the model spent its tokens on thinking, and never answered; raise {}, or give {}",
                   option::kMaxTokens, option::kThinking.with("off"));
}

void check_answered(const Answer& answer) {
  const Answer::Choice& choice = answer.choices.front();
  if (!ascii::trim(choice.text).empty() || !choice.tool_calls.empty()) return;
  const bool ran_out_unseen = answer.end.usage.reasoning_tokens > 0 && choice.reason == FinishReason::length;
  if (ran_out_unseen || !ascii::trim(choice.reasoning).empty()) throw only_reasoning();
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
