#pragma once

#include "base/answer.h"
#include "base/ascii.h"
#include "base/option.h"

namespace ommat {

[[nodiscard]] inline Error only_reasoning() {
  return bad_input("the model spent its tokens on thinking, and never answered; raise {}, or give {}",
                   option::kMaxTokens, option::kThinking.with("off"));
}

// For front ends that take an answer's text as the result. Throws if a thinking model gave nothing but reasoning.
inline void check_answered(const Answer& answer) {
  const Answer::Choice& choice = answer.choices.front();
  if (!ascii::trim(choice.text).empty() || !choice.tool_calls.empty()) return;
  const bool ran_out_unseen = answer.end.usage.reasoning_tokens > 0 && choice.reason == FinishReason::length;
  if (ran_out_unseen || !ascii::trim(choice.reasoning).empty()) throw only_reasoning();
}

}  // namespace ommat
