#pragma once

#include <concepts>
#include <cstddef>
#include <string>
#include <string_view>

#include "policy/pass_rates.h"

namespace ommat {

// Cut between characters, with an ellipsis, if it has more than `bytes`.
std::string clip_text(std::string_view text, std::size_t bytes);

std::string without_control_characters(std::string text, char replacement);

// A user's text for a message: short, on one line and without control characters.
std::string in_quotes(std::string_view text);

// "1,200".
std::string with_commas(std::size_t count);

// "1 item", "1,200 items".
std::string count_of(std::integral auto count, std::string_view noun) {
  return with_commas(static_cast<std::size_t>(count)) + " " + std::string(noun) + (count == 1 ? "" : "s");
}

// "83.3%". It never rounds to 0% or 100%.
std::string percent_text(double share);

// "49.0% to 94.3%".
std::string interval_text(const Rate& rate);

}  // namespace ommat
