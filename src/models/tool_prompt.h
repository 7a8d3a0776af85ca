#pragma once

#include <cstddef>
#include <vector>

#include "base/json_fwd.h"
#include "base/request.h"
#include "text/tokenizer.h"

namespace ommat {

inline constexpr std::size_t kMaxTools = 128;
inline constexpr std::size_t kMaxToolNameBytes = 64;

// These give the shapes that transformers gives a chat template, with all of the user's text quoted.
Json tools_for_template(const std::vector<Tool>& tools, const Tokenizer& tokenizer);
Json tool_calls_for_template(const std::vector<ToolCall>& calls, const Tokenizer& tokenizer);

}  // namespace ommat
