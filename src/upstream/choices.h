#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "base/events.h"
#include "base/request.h"

// Only an ommat scores answer_choices. Any other server is held to them by a JSON Schema, and they are scored
// from its log-probabilities.
namespace ommat::upstream {

// The request with a schema and log-probabilities in the place of its choices.
Request constrained_to_choices(Request request);

// Enough for the longest answer that the schema allows.
std::size_t tokens_for_choices(std::span<const std::string> choices);

// The choice that an answer names: in the schema's object, as a JSON string, or bare.
std::optional<std::string> choice_in(std::string_view answer, std::span<const std::string> choices);

// From the tokens of an answer that names `chosen`. At each token that tells choices apart, the other likely tokens
// give their probability to the choices that they lead to, in equal shares. Nothing if the tokens do not show that.
std::optional<ChoiceScores> score_choices(std::span<const TokenScores> tokens, std::span<const std::string> choices,
                                          std::size_t chosen);

}  // namespace ommat::upstream
