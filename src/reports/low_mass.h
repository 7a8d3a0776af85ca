#pragma once

#include <string>
#include <string_view>

#include "base/request.h"

namespace ommat {

// Whether each of the request's choices stands as a word in its messages, or in a `question` that is to follow them.
bool names_choices(const Request& request, std::string_view question = {});

// What to do about choices that hold less than kLowChoicesMass.
std::string low_mass_advice(bool are_choices_named);

}  // namespace ommat
