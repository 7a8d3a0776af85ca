#pragma once

#include <functional>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "base/error.h"
#include "base/time.h"
#include "base/token.h"

namespace ommat {

struct ScoredToken {
  TokenId id = 0;
  std::string bytes;
  float logprob = 0;  // the model's own, before bias, penalties, constraints and temperature

  bool operator==(const ScoredToken&) const = default;
};

struct TokenScores {
  ScoredToken chosen;
  std::vector<ScoredToken> top;

  bool operator==(const TokenScores&) const = default;
};

// One more token of the answer. Its text is valid UTF-8, and so may be empty.
struct Delta {
  std::string text;
  std::optional<TokenScores> scores;
};

struct Usage {
  std::size_t prompt_tokens = 0;
  std::size_t cached_tokens = 0;
  std::size_t completion_tokens = 0;  // a token that ends the answer counts
  std::size_t media_tokens = 0;
  std::size_t media_tokens_encoded = 0;
};

struct Timings {
  Duration queue{};
  Duration encode{};
  Duration prefill{};
  Duration decode{};  // from the first token to the last
};

enum class FinishReason { stop, length };

struct Finished {
  FinishReason reason = FinishReason::stop;
  Usage usage;
  Timings timings;
};

// A request's events are any number of Deltas, then one Finished or one Error.
using Event = std::variant<Delta, Finished, Error>;

// Called on the backend's own thread, so it must not block.
using EventSink = std::function<void(Event)>;

}  // namespace ommat
