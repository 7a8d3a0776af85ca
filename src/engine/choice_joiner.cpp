#include "engine/choice_joiner.h"

#include <algorithm>

namespace ommat {
namespace {

// The choices share one prompt, so work that any of them did on it was not saved by the cache.
Finished with_choice(Finished total, const Finished& one) {
  Usage& usage = total.usage;
  Timings& timings = total.timings;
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
  return total;
}

}  // namespace

void ChoiceJoiner::take(Event event) {
  if (left_ == 0) return;
  if (const auto* finished = std::get_if<Finished>(&event)) {
    total_ = total_ ? with_choice(*total_, *finished) : *finished;
    if (--left_ == 0) sink_(*total_);
    return;
  }
  if (std::holds_alternative<Error>(event)) {
    left_ = 0;
    stop_.request_stop();
  }
  sink_(std::move(event));
}

}  // namespace ommat
