#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <stop_token>

#include "base/events.h"

namespace ommat {

// Joins the events of a request's sequences, one for each choice, into those of the request.
class ChoiceJoiner {
 public:
  ChoiceJoiner(std::size_t choices, EventSink sink, std::stop_token stop)
      : left_(choices), sink_(std::move(sink)), link_(std::move(stop), [this] { stop_.request_stop(); }) {}

  // From all the sequences, on one thread.
  void take(Event event);

  // Stopped by the caller, or when one of the sequences fails.
  [[nodiscard]] std::stop_token stop() const { return stop_.get_token(); }

 private:
  std::size_t left_;
  EventSink sink_;
  std::optional<Finished> total_;
  std::stop_source stop_;
  std::stop_callback<std::function<void()>> link_;
};

}  // namespace ommat
