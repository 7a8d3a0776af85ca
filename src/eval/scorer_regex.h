#pragma once

#include <string_view>

#include "eval/scorer.h"

namespace ommat {

// Searches the trimmed answer, by characters and not by bytes. The work of one search is bounded.
Scorer make_regex_scorer(std::string_view pattern);

}  // namespace ommat
