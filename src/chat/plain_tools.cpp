#include "chat/plain_tools.h"

#include <fmt/format.h>
#include <map>
#include <string>
#include <string_view>
#include <utility>

#include "base/json.h"
#include "chat/tool_call_reader.h"
#include "chat/tool_prompt.h"

namespace ommat {
namespace {

// Templates join a message's parts with nothing between them, so neighbouring texts become one.
void add_paragraph(Message& message, const std::string& text) {
  auto* last = message.parts.empty() ? nullptr : std::get_if<std::string>(&message.parts.back());
  if (last == nullptr) {
    message.parts.emplace_back(text);
  } else {
    *last += (last->empty() ? "" : "\n\n") + text;
  }
}

void add_parts(Message& message, const std::vector<Part>& parts) {
  for (const Part& part : parts) {
    if (const auto* text = std::get_if<std::string>(&part)) {
      add_paragraph(message, *text);
    } else {
      message.parts.push_back(part);
    }
  }
}

// Some templates insist that the user and the assistant take turns.
Message& users_turn(std::vector<Message>& messages) {
  if (messages.empty() || messages.back().role != "user") messages.push_back({.role = "user"});
  return messages.back();
}

std::string request_for_call(const ToolUse& use) {
  check_tools(use.tools);
  const std::vector<const Tool*> tools = callable_tools(use);
  std::string text =
      fmt::format("Answer in JSON, with a call of {}.", tools.size() == 1 ? "this function" : "one of these functions");
  for (const Tool* tool : tools) {
    text += fmt::format("\n{}: {}\nArguments: {}", tool->name, tool->description, to_text(parameters_of(*tool)));
  }
  return text;
}

}  // namespace

bool must_call(const ToolUse& use) {
  return use.choice == ToolUse::Choice::required || use.choice == ToolUse::Choice::named;
}

std::vector<Message> with_tools_as_text(const std::vector<Message>& messages, const ToolUse& use) {
  std::vector<Message> plain;
  std::map<std::string_view, std::string_view> names;  // of the calls so far, by their ids
  bool follows_result = false;
  for (const Message& message : messages) {
    const bool is_result = message.role == "tool";
    if (is_result) {
      const auto called = names.find(message.tool_call_id);
      add_paragraph(users_turn(plain), fmt::format("Result of {}:", called == names.end() ? "a tool" : called->second));
    }
    if (is_result || (follows_result && message.role == "user")) {
      add_parts(plain.back(), message.parts);
    } else {
      Message& turn = plain.emplace_back(message);
      for (const ToolCall& call : message.tool_calls) {
        names[call.id] = call.name;
        add_paragraph(turn, fmt::format("{}({})", call.name, call.arguments));
      }
      turn.tool_calls.clear();
    }
    follows_result = is_result;
  }
  if (must_call(use)) add_paragraph(users_turn(plain), request_for_call(use));
  return plain;
}

}  // namespace ommat
