#pragma once

#include "base/answer.h"
#include "base/ascii.h"
#include "base/notice.h"

namespace ommat {

[[nodiscard]] inline Error withheld_by_filter() {
  return bad_input("the upstream's content filter withheld the answer; change the prompt, or use another model");
}

// For front ends that take an answer's text as the result. Throws if a content filter left none of it, and raises a
// notice if it left a part.
inline void check_content_filter(const Answer& answer) {
  const Answer::Choice& choice = answer.choices.front();
  if (choice.reason != FinishReason::content_filter) return;
  if (ascii::trim(choice.text).empty()) throw withheld_by_filter();
  raise_notice("answers were cut short by the upstream's content filter");
}

}  // namespace ommat
