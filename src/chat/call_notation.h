#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "base/json_fwd.h"
#include "base/request.h"
#include "base/token.h"

// Tool calls that are not written in JSON:
//
//   xml (Qwen3.5)   <function=get>\n<parameter=city>\nOslo\n</parameter>\n</function>
//   gemma           call:get{city:<|"|>Oslo<|"|>}
//
// Both write text as it is. A value whose schema has rules that these cannot carry, such as a pattern, is asked for in
// JSON instead, so the arguments always satisfy their schema.
namespace ommat {

enum class CallNotation { json, xml, gemma };

// Stands for Gemma's quote token in a call's text. It is in no UTF-8, so plain text cannot pass for it.
inline constexpr char kQuoteMark = '\xFF';

// The name and the arguments of the call between two tags, if it is a whole call of one of `tools`.
std::optional<ToolCall> read_call(std::string_view text, CallNotation notation, std::span<const Tool> tools);

// Lark that defines the rule `name`, for a call of `tool` without its tags. Its other rules start with that name.
std::string call_rules(const std::string& name, const Tool& tool, CallNotation notation, TokenId quote);

}  // namespace ommat
