#include "server/openai/response_body.h"

#include <fmt/format.h>

#include "server/openai/shared_fields.h"

namespace ommat::openai {
namespace {

constexpr std::string_view kIncludeLogprobs = "message.output_text.logprobs";

void read_item(const Field& field, std::vector<Message>& messages) {
  Object item(field);
  const Field type_field = item["type"];
  const std::string type = type_field.text_or("message");
  if (type == "message") {
    const std::string role = item["role"].one_of({"system", "developer", "user", "assistant"});
    std::vector<Part> parts = read_content(item["content"], Dialect::responses);
    messages.push_back({.role = role == "developer" ? "system" : role, .parts = std::move(parts)});
    item.ignore({"phase"});
  } else if (type == "function_call") {
    // A template wants an assistant's words and calls as one turn.
    if (messages.empty() || messages.back().role != "assistant") messages.push_back({.role = "assistant"});
    ToolCall call{.id = item["call_id"].text(), .name = item["name"].text(), .arguments = item["arguments"].text()};
    messages.back().tool_calls.push_back(std::move(call));
    item.ignore({"parsed_arguments"});
  } else if (type == "function_call_output") {
    Message result{.role = "tool", .parts = read_content(item["output"], Dialect::responses)};
    result.tool_call_id = item["call_id"].text();
    messages.push_back(std::move(result));
    item.ignore({"name"});
  } else {
    throw type_field.unsupported(
        fmt::format(R"({} is not supported; use "message", "function_call" or "function_call_output")", shown(type)));
  }
  item.ignore({"id", "status"});
  item.finish();
}

std::vector<Message> read_input(const Field& input) {
  if (input.is_text()) return {{.role = "user", .parts = {input.text()}}};
  std::vector<Message> messages;
  for (const Field& item : input.items(kMaxMessages)) read_item(item, messages);
  return messages;
}

bool includes_logprobs(const Field& include) {
  bool found = false;
  for (const Field& item : include.items()) {
    // The others add to kinds of item that are never in the output.
    found |=
        item.one_of({kIncludeLogprobs, "message.input_image.image_url", "reasoning.encrypted_content",
                     "file_search_call.results", "web_search_call.results", "web_search_call.action.sources",
                     "computer_call_output.output.image_url", "code_interpreter_call.outputs"}) == kIncludeLogprobs;
  }
  return found;
}

void refuse_unsupported_in_response(Object& body) {
  for (const char* name : {"conversation", "prompt"}) body[name].refuse_unless({});
  body["context_management"].refuse_unless({"[]"});
  body["truncation"].refuse_unless({R"("disabled")"});
  // It limits built-in tools only, and there are none.
  if (const Field calls = body["max_tool_calls"]) std::ignore = calls.integer(0, INT32_MAX);
  Object reasoning(body["reasoning"]);
  reasoning["effort"].refuse_unless({R"("none")"});
  reasoning["summary"].refuse_unless({R"("auto")"});
  reasoning.finish();
}

std::string repeated_settings(Object& body, const std::string& format) {
  static constexpr std::pair<std::string_view, std::string_view> kDefaults[] = {{"background", "false"},
                                                                                {"instructions", "null"},
                                                                                {"metadata", "{}"},
                                                                                {"parallel_tool_calls", "true"},
                                                                                {"previous_response_id", "null"},
                                                                                {"prompt_cache_key", "null"},
                                                                                {"safety_identifier", "null"},
                                                                                {"store", "true"},
                                                                                {"temperature", "1.0"},
                                                                                {"tool_choice", R"("auto")"},
                                                                                {"tools", "[]"},
                                                                                {"top_logprobs", "0"},
                                                                                {"top_p", "1.0"},
                                                                                {"truncation", R"("disabled")"},
                                                                                {"user", "null"}};
  std::string settings = fmt::format(R"({{"text":{{"format":{}}})", format);
  for (const auto& [name, value] : kDefaults) settings += fmt::format(R"(,"{}":{})", name, body[name].json_or(value));
  return settings + "}";
}

}  // namespace

ResponseBody read_response_body(std::string_view text, std::string_view served_model) {
  Object body(Field::parse_body(text));
  ResponseBody response{.request = read_shared_fields(body, Dialect::responses, served_model)};
  Request& request = response.request;
  refuse_unsupported_in_response(body);

  response.instructions = body["instructions"].text_or("");
  if (const Field previous = body["previous_response_id"]) response.previous_id = previous.text();
  const Field input = body["input"];
  request.messages = read_input(input);
  if (request.messages.empty() && !response.previous_id) throw input.invalid("is empty; give a string or some items");

  request.max_tokens = read_max_tokens(body["max_output_tokens"]);
  const int top = read_top_logprobs(body["top_logprobs"]);
  if (includes_logprobs(body["include"]) || top > 0) request.top_logprobs = top;

  Object text_options(body["text"]);
  const Field format = text_options["format"];
  request.schema = read_format(format, Dialect::responses);
  text_options["verbosity"].refuse_unless({R"("medium")"});
  text_options.finish();

  response.stream = body["stream"].flag_or(false);
  response.background = body["background"].flag_or(false);
  response.store = body["store"].flag_or(true);
  if (response.background && !response.store) {
    throw body["store"].invalid("is false, but a background response must be stored; leave it out");
  }
  Object stream_options(body["stream_options"]);
  stream_options.ignore({"include_obfuscation", "include_usage"});
  stream_options.finish();

  body.finish();
  response.settings = repeated_settings(body, format.json_or(R"({"type":"text"})"));
  return response;
}

}  // namespace ommat::openai
