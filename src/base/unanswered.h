#pragma once

#include "base/answer.h"
#include "base/ascii.h"
#include "base/notice.h"
#include "base/option.h"

namespace ommat {

[[nodiscard]] inline Error only_reasoning() {
  return bad_input("the model spent its tokens on thinking, and never answered; raise {}, or give {}",
                   option::kMaxTokens, option::kThinking.with("off"));
}

// For front ends that take an answer's text as the result. Throws if a thinking model's reasoning left no room for
// it, and raises a notice if that left room for only a part.
inline void check_answered(const Answer& answer) {
  const Answer::Choice& choice = answer.choices.front();
  if (ascii::trim(choice.reasoning).empty() && answer.end.usage.reasoning_tokens == 0) return;
  if (ascii::trim(choice.text).empty() && choice.tool_calls.empty()) throw only_reasoning();
  if (choice.reason == FinishReason::length)
    raise_notice("answers were cut short after thinking took some of the tokens");
}

}  // namespace ommat
