#pragma once

#include <string_view>

#include "base/answer.h"
#include "base/json.h"

namespace ommat {

// OpenAI's chat completion object, with `ommat_timings` beside `usage`.
Json completion_json(std::string_view model, const Answer& answer, bool with_logprobs);

}  // namespace ommat
