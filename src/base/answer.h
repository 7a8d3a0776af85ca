#pragma once

#include <condition_variable>
#include <deque>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "base/events.h"

namespace ommat {

// All of a request's events, put together.
struct Answer {
  struct Choice {
    std::string text;
    std::vector<TokenScores> scores;
    std::vector<ToolCall> tool_calls;
    FinishReason reason = FinishReason::stop;
    std::string stop_string;
    std::string reasoning;
  };

  // Takes in the next event, and says whether it was the last. Throws it if it is an Error.
  bool add(const Event& event);

  std::vector<Choice> choices = {{}};
  Finished end;
};

// These are for front ends that take an answer's text as the result.

// Throws withheld_by_filter() if a content filter left none of it, and raises a notice if it left a part.
void check_content_filter(const Answer& answer);
[[nodiscard]] Error withheld_by_filter();

// Throws only_reasoning() if a thinking model gave nothing but reasoning.
void check_answered(const Answer& answer);
[[nodiscard]] Error only_reasoning();

// Brings a request's events over to a thread that is free to wait for them.
class AnswerReader {
 public:
  [[nodiscard]] EventSink sink() const;

  // Waits for the last event, and throws it if it is an Error. `on_delta` sees the answer as it grows.
  Answer read(const std::function<void(const Delta&)>& on_delta = {});

 private:
  struct Queue {
    std::mutex mutex;
    std::condition_variable filled;
    std::deque<Event> events;
  };

  Event next();

  // The sink may outlive the reader.
  std::shared_ptr<Queue> queue_ = std::make_shared<Queue>();
};

}  // namespace ommat
