#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "base/json_fwd.h"
#include "base/request.h"
#include "text/tokenizer.h"

namespace ommat {

inline constexpr std::size_t kMaxToolsBytes = 512 * kKiB;  // of all descriptions and parameters, or all arguments

// Throws unless the names are well formed and distinct, and the limits hold.
void check_tools(const std::vector<Tool>& tools);

// As OpenAI writes them: "call_" and 24 random digits.
std::string new_call_id();

// The JSON Schema of a tool's arguments. A tool without one takes no arguments.
Json parameters_of(const Tool& tool);

// What a call is held to. A function has no use for arguments that it does not declare, and a small model would go on
// inventing them, so an object takes only the properties that it lists, unless it says otherwise.
Json arguments_schema(const Tool& tool);

// These give the shapes that transformers gives a chat template, with all of the user's text quoted.
Json tools_for_template(const std::vector<Tool>& tools, const Tokenizer& tokenizer);
Json tool_calls_for_template(const std::vector<ToolCall>& calls, const Tokenizer& tokenizer);

}  // namespace ommat
