#pragma once

#include <functional>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "base/error.h"
#include "base/request.h"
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

// More of one choice. Its text is valid UTF-8, and may be empty while a character or a stop string is undecided.
struct Delta {
  std::size_t choice = 0;
  std::string text;
  std::optional<TokenScores> scores;
  std::string reasoning;  // never part of the answer
};

struct Usage {
  std::size_t prompt_tokens = 0;
  std::size_t cached_tokens = 0;
  std::size_t completion_tokens = 0;  // a token that ends the answer counts
  std::size_t media_tokens = 0;
  std::size_t media_tokens_encoded = 0;
  std::size_t reasoning_tokens = 0;  // among the completion's
  std::size_t drafted_tokens = 0;
  std::size_t accepted_tokens = 0;  // among those drafted
};

struct Timings {
  Duration queue{};
  Duration encode{};
  Duration prefill{};
  Duration decode{};  // from the first token to the last
};

// A whole tool call of one choice.
struct Called {
  std::size_t choice = 0;
  ToolCall call;
};

enum class FinishReason { stop, length, tool_calls, content_filter, repetition };

// Whether the engine ended the answer before the model did: at the limit of tokens, or in a loop.
inline bool is_cut_short(FinishReason reason) {
  return reason == FinishReason::length || reason == FinishReason::repetition;
}

struct ChoiceEnded {
  std::size_t choice = 0;
  FinishReason reason = FinishReason::stop;
  std::string stop_string;  // that ended it, if one did
};

// The model's probabilities for a request's answer_choices.
struct ChoiceScores {
  std::vector<double> probabilities;  // of each among the choices, in the request's order; they add up to 1
  double mass = 0;                    // the probability that the model gives to all the choices together

  bool operator==(const ChoiceScores&) const = default;
};

// Below this mass, the model would rather have said something else, and users are warned.
inline constexpr double kLowChoicesMass = 0.1;

// The prompt counts once, and the completions of all choices together.
struct Finished {
  Usage usage;
  Timings timings;
  std::optional<ChoiceScores> choice_scores;  // with answer_choices, from a backend that can score them
};

// Each choice has any number of Deltas and Calleds, then its ChoiceEnded. The last event of all is one Finished, or at
// any point one Error.
using Event = std::variant<Delta, Called, ChoiceEnded, Finished, Error>;

// Called on the backend's own thread, so it must not block.
using EventSink = std::function<void(Event)>;

}  // namespace ommat
