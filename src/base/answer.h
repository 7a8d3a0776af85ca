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
