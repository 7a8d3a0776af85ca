#pragma once

#include <stop_token>
#include <string>
#include <vector>

#include "review/review.h"

namespace ommat {

struct Corrections {
  std::vector<ItemVerdict> verdicts;  // one at most for an item and a prompt
  std::vector<std::string> notes;
};

// Reads a table with the columns `id` and `answer`, and `answer_2` and so on for further prompts. An empty answer is
// none. Throws Fault::bad_input and names the row if an id is unknown, or an answer is wrong or contradicts another.
Corrections read_corrections(const std::string& location, const Review& review, const std::stop_token& stop);

}  // namespace ommat
