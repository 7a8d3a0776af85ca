#pragma once

#include "base/hash.h"
#include "base/request.h"

// What can be said of a request without the model's tokenizer.
namespace ommat::upstream {

// Reads the pictures' headers, and throws if they are broken.
std::size_t estimate_prompt_tokens(const Request& request);

// Equal for the turns of one conversation and for questions about one picture. System prompts are left out, since
// unrelated requests share them and every server can afford to cache them.
Fingerprint affinity_of(const Request& request);

}  // namespace ommat::upstream
