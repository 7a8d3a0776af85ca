#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "base/request.h"

// Only an ommat scores answer_choices. Any other server is held to them by a JSON Schema.
namespace ommat::upstream {

// The request with a schema in the place of its choices.
Request constrained_to_choices(Request request);

// Enough for the longest answer that the schema allows.
std::size_t tokens_for_choices(std::span<const std::string> choices);

// The choice that an answer names: in the schema's object, as a JSON string, or bare.
std::optional<std::string> choice_in(std::string_view answer, std::span<const std::string> choices);

}  // namespace ommat::upstream
