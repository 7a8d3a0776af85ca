#pragma once

#include <vector>

#include "base/request.h"

namespace ommat {

// Whether the answer has to be a call.
bool must_call(const ToolUse& use);

// The conversation for a chat template that knows nothing of tools, and would drop calls and results or refuse them.
// Calls become the assistant's text and results the user's. If the answer has to be a call, the last turn also lists
// the functions; otherwise the model is not told of them.
std::vector<Message> with_tools_as_text(const std::vector<Message>& messages, const ToolUse& use);

}  // namespace ommat
