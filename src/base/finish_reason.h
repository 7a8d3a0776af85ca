#pragma once

#include "base/events.h"
#include "base/json.h"

namespace ommat {

// Whether the engine ended the answer before the model did: at the limit of tokens, or in a loop.
inline bool is_cut_short(FinishReason reason) {
  return reason == FinishReason::length || reason == FinishReason::repetition;
}

// Into a completion's or a chunk's choice. OpenAI's clients know no reason for a loop, so they see "length" and
// `ommat_finish_reason` tells the rest.
void add_finish_reason(Json& choice, FinishReason reason);

}  // namespace ommat
