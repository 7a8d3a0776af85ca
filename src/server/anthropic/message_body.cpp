#include "server/anthropic/message_body.h"

#include <fmt/format.h>
#include <cstdint>
#include <string>
#include <tuple>
#include <utility>

#include "server/anthropic/conversation.h"
#include "server/openai/shared_fields.h"
#include "server/openai/tool_fields.h"

namespace ommat::anthropic {
namespace {

using openai::Field;
using openai::Object;

void read_tools(const Field& tools, MessageBody& message) {
  for (const Field& item : tools.items(kMaxTools)) {
    Object entry(item);
    if (const Field type = entry["type"]; type.text_or("custom") != "custom") {
      throw type.unsupported(fmt::format("{} is not supported; give a tool of your own, with an `input_schema`",
                                         openai::shown(type.text())));
    }
    Tool tool = openai::read_function(entry, "input_schema");
    if (const Field examples = entry["input_examples"]; !examples.items().empty()) {
      tool.description += "\nExamples of its arguments: " + examples.json_or("");
    }
    entry["allowed_callers"].refuse_unless({R"(["direct"])"});
    entry.ignore({"eager_input_streaming"});
    if (entry["cache_control"]) message.asks_for_caching = true;
    entry.finish();
    openai::add_tool(message.request.tool_use, std::move(tool), item);
  }
}

void read_tool_choice(const Field& field, ToolUse& use) {
  if (!field) return;
  Object choice(field);
  const std::string type = choice["type"].one_of({"auto", "any", "tool", "none"});
  if (type == "none") use.choice = ToolUse::Choice::none;
  if (type == "any") use.choice = ToolUse::Choice::required;
  if (type == "tool") {
    use.choice = ToolUse::Choice::named;
    use.name = choice["name"].text();
  }
  use.parallel = !choice["disable_parallel_tool_use"].flag_or(false);
  choice.finish();
  openai::check_tool_choice(use, field);
}

void read_thinking(const Field& field, MessageBody& message) {
  if (!field) return;
  Request& request = message.request;
  Object thinking(field);
  const std::string type = thinking["type"].one_of({"enabled", "adaptive", "between_tools", "disabled"});
  request.thinking.enabled = type != "disabled";
  if (type == "enabled") {
    const Field budget = thinking["budget_tokens"];
    const auto tokens = static_cast<std::size_t>(budget.integer(1, INT32_MAX));
    request.thinking.max_tokens = tokens;
    // Here the budget is a part of `max_tokens`, and in a Request it comes on top.
    if (request.max_tokens && *request.max_tokens <= tokens) {
      throw budget.invalid(fmt::format("is {}, which leaves nothing of `max_tokens` for the answer; lower it", tokens));
    }
    if (request.max_tokens) *request.max_tokens -= tokens;
  }
  message.shows_thinking = thinking["display"].one_of({"summarized", "omitted"}, "summarized") != "omitted";
  thinking.finish();
}

void read_output_format(const Field& field, Request& request) {
  if (!field) return;
  Object format(field);
  std::ignore = format["type"].one_of({"json_schema"});
  request.schema = format["schema"].object_json();
  format.finish();
}

void read_output_config(const Field& field, Request& request) {
  Object config(field);
  read_output_format(config["format"], request);
  const std::string effort = config["effort"].one_of({"low", "medium", "high", "xhigh", "max"}, "");
  if (request.thinking.enabled == true) request.thinking.effort = effort;
  config.finish();
}

}  // namespace

MessageBody read_message_body(std::string_view text, std::string_view served_model, Purpose purpose) {
  Object body(Field::parse_body(text));
  MessageBody message{.request = openai::read_common_fields(body, served_model)};
  Request& request = message.request;

  read_conversation(body["system"], body["messages"], message);
  if (body["cache_control"]) message.asks_for_caching = true;
  read_tools(body["tools"], message);
  read_tool_choice(body["tool_choice"], request.tool_use);

  const Field max_tokens = body["max_tokens"];
  if (purpose == Purpose::answer) request.max_tokens = static_cast<std::size_t>(max_tokens.integer(1, INT32_MAX));
  request.stop = openai::read_stop(body["stop_sequences"]);
  read_thinking(body["thinking"], message);
  read_output_format(body["output_format"], request);  // its name while it was in beta
  read_output_config(body["output_config"], request);
  message.stream = body["stream"].flag_or(false);

  body["container"].refuse_unless({});
  body["mcp_servers"].refuse_unless({"[]"});
  body["context_management"].refuse_unless(
      {R"({"edits":[]})", R"({"edits":[{"type":"clear_thinking_20251015","keep":"all"}]})"});
  body.ignore({"metadata", "service_tier", "speed", "inference_geo", "diagnostics"});
  body.finish();
  return message;
}

}  // namespace ommat::anthropic
