#include "chat/plain_tools.h"

#include <fmt/format.h>
#include <iterator>
#include <map>
#include <string>
#include <string_view>
#include <utility>

#include "base/json.h"
#include "chat/paragraphs.h"
#include "chat/tool_call_reader.h"
#include "chat/tool_prompt.h"

namespace ommat {
namespace {

// Some templates insist that the user and the assistant take turns.
Message& users_turn(std::vector<Message>& messages) {
  if (messages.empty() || messages.back().role != "user") messages.push_back({.role = "user"});
  return messages.back();
}

// What a schema says to a reader, and not only to the grammar.
std::string remarks_on(const Json& schema) {
  std::string text;
  if (const Json& said = json_at(schema, "description"); said.is_string()) text += " " + said.get<std::string>();
  if (schema.contains("enum")) text += " One of " + to_text(schema["enum"]);
  if (const Json& target = json_at(schema, "$ref"); target.is_string()) {
    const auto& path = target.get_ref<const std::string&>();
    text += " See " + path.substr(path.rfind('/') + 1);
  }
  if (schema.contains("items")) text += " A list." + remarks_on(schema["items"]);
  for (const char* keyword : {"anyOf", "oneOf", "allOf"}) {
    for (const Json& other : json_at(schema, keyword)) text += remarks_on(other);
  }
  return text;
}

// A line for each property and definition. Shown the schema itself, small models copy its words into their answer.
void add_outline(std::string& text, const Json& schema, std::size_t depth) {
  if (!schema.is_object()) return;
  for (const char* keyword : {"properties", "$defs", "definitions"}) {
    for (const auto& [name, member] : json_at(schema, keyword).items()) {
      const std::string remarks = remarks_on(member);
      text += fmt::format("{:{}}- {}{}{}\n", "", 2 * depth, name, remarks.empty() ? "" : ":", remarks);
      add_outline(text, member, depth + 1);
    }
  }
  add_outline(text, json_at(schema, "items"), depth);
  for (const char* keyword : {"anyOf", "oneOf", "allOf"}) {
    for (const Json& other : json_at(schema, keyword)) add_outline(text, other, depth);
  }
}

// After the turn's media and before its question, which a small model must have read last.
void add_functions(Message& turn, const ToolUse& use) {
  check_tools(use.tools);
  const std::vector<const Tool*> tools = callable_tools(use);
  std::string text = fmt::format("Answer in JSON, with a call of {}.\n",
                                 tools.size() == 1 ? "this function" : "one of these functions");
  for (const Tool* tool : tools) {
    text += tool->name + (tool->description.empty() ? "" : ": ") + tool->description + "\n";
    add_outline(text, parameters_of(*tool), 0);
  }
  auto question = turn.parts.end();
  while (question != turn.parts.begin() && std::holds_alternative<std::string>(*std::prev(question))) --question;
  if (question == turn.parts.end()) return turn.parts.push_back(text);
  std::get<std::string>(*question).insert(0, text + "\n");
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
  if (must_call(use)) add_functions(users_turn(plain), use);
  return plain;
}

}  // namespace ommat
