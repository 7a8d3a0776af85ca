#pragma once

#include <string_view>

#include "base/request.h"
#include "server/openai/field.h"
#include "server/openai/shared_fields.h"

namespace ommat::openai {

// Reads `tools`, `tool_choice` and `parallel_tool_calls`.
ToolUse read_tool_use(Object& body, Dialect dialect);

// The rest are its steps, which Anthropic's form of these fields takes too.

// `schema_member` names the member with the JSON Schema of the arguments, and must outlive `function`.
Tool read_function(Object& function, std::string_view schema_member);
// Throws about `item` if the name is taken.
void add_tool(ToolUse& use, Tool tool, const Field& item);
// Throws about `choice` if it asks for a tool that is not listed.
void check_tool_choice(const ToolUse& use, const Field& choice);

}  // namespace ommat::openai
