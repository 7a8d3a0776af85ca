#pragma once

#include <span>

#include "admission/asset.h"
#include "base/hash.h"
#include "base/request.h"

// What can be said of a request without the model's tokenizer.
namespace ommat::upstream {

std::size_t estimate_prompt_tokens(const Request& request, std::span<const Asset> assets);

// Equal for the turns of one conversation and for questions about one picture. System prompts are left out, since
// unrelated requests share them and every server can afford to cache them. The media must have been rendered.
Fingerprint affinity_of(const Request& request);

}  // namespace ommat::upstream
