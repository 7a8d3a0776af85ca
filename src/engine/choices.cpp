#include "engine/choices.h"

#include <algorithm>
#include <memory>

namespace ommat {
namespace {

class Joiner {
 public:
  Joiner(std::size_t choices, EventSink sink, std::stop_token stop)
      : left_(choices), sink_(std::move(sink)), link_(std::move(stop), [this] { stop_.request_stop(); }) {}

  [[nodiscard]] std::stop_token token() const { return stop_.get_token(); }

  void take(Event event) {
    if (left_ == 0) return;
    if (const auto* finished = std::get_if<Finished>(&event)) {
      add(*finished);
      if (--left_ == 0) sink_(*total_);
      return;
    }
    if (std::holds_alternative<Error>(event)) {
      left_ = 0;
      stop_.request_stop();
    }
    sink_(std::move(event));
  }

 private:
  // The choices share one prompt, so work that any of them did on it was not saved by the cache.
  void add(const Finished& one) {
    if (!total_) {
      total_ = one;
      return;
    }
    Usage& usage = total_->usage;
    Timings& timings = total_->timings;
    usage.cached_tokens = std::min(usage.cached_tokens, one.usage.cached_tokens);
    usage.completion_tokens += one.usage.completion_tokens;
    usage.reasoning_tokens += one.usage.reasoning_tokens;
    usage.media_tokens_encoded += one.usage.media_tokens_encoded;
    usage.drafted_tokens += one.usage.drafted_tokens;
    usage.accepted_tokens += one.usage.accepted_tokens;
    timings = {.queue = std::min(timings.queue, one.timings.queue),
               .encode = timings.encode + one.timings.encode,
               .prefill = std::max(timings.prefill, one.timings.prefill),
               .decode = std::max(timings.decode, one.timings.decode)};
  }

  std::size_t left_;
  EventSink sink_;
  std::optional<Finished> total_;
  std::stop_source stop_;
  std::stop_callback<std::function<void()>> link_;
};

}  // namespace

JoinedChoices join_choices(std::size_t choices, EventSink sink, std::stop_token stop) {
  const auto joiner = std::make_shared<Joiner>(choices, std::move(sink), std::move(stop));
  return {[joiner](Event event) { joiner->take(std::move(event)); }, joiner->token()};
}

}  // namespace ommat
