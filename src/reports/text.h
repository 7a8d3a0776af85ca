#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "policy/pass_rates.h"

namespace ommat {

// Cut between characters, with an ellipsis, if it has more than `bytes`.
std::string clip_text(std::string_view text, std::size_t bytes);

// A user's text for a message: short, on one line and without control characters.
std::string in_quotes(std::string_view text);

// "1,200".
std::string with_commas(std::size_t count);

// "83.3%". Only all is 100%, and only none is 0%.
std::string percent_text(double share);

// "49.0% to 94.3%".
std::string interval_text(const Rate& rate);

}  // namespace ommat
