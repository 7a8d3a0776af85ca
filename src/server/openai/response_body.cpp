#include "server/openai/response_body.h"

#include <fmt/format.h>

#include "server/openai/shared_fields.h"

namespace ommat::openai {
namespace {

constexpr std::string_view kIncludeLogprobs = "message.output_text.logprobs";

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
}

bool asks_for_summary(const Field& field) {
  Object reasoning(field);
  reasoning.ignore({"effort"});  // one of the shared fields
  reasoning["context"].refuse_unless({R"("auto")"});
  reasoning["mode"].refuse_unless({R"("standard")"});
  bool asks = false;
  for (const char* name : {"summary", "generate_summary"}) {
    asks |= !reasoning[name].one_of({"auto", "concise", "detailed"}, "").empty();
  }
  reasoning.finish();
  return asks;
}

std::string repeated_settings(Object& body, const std::string& format) {
  static const Json defaults = from_text(R"({
      "background": false, "instructions": null, "metadata": {}, "parallel_tool_calls": true,
      "previous_response_id": null, "prompt_cache_key": null, "reasoning": null, "safety_identifier": null,
      "store": true, "temperature": 1.0, "tool_choice": "auto", "tools": [], "top_logprobs": 0, "top_p": 1.0,
      "truncation": "disabled", "user": null})");
  std::string settings = fmt::format(R"({{"text":{{"format":{}}})", format);
  for (const auto& [name, value] : defaults.get_ref<const Json::object_t&>()) {
    settings += fmt::format(R"(,"{}":{})", name, body[name].json_or(to_text(value)));
  }
  return settings + "}";
}

}  // namespace

ResponseBody read_response_body(std::string_view text, std::string_view served_model, const FindItem& find_item) {
  Object body(Field::parse_body(text));
  ResponseBody response{.request = read_shared_fields(body, Dialect::responses, served_model)};
  Request& request = response.request;
  refuse_unsupported_in_response(body);

  response.asks_for_summary = asks_for_summary(body["reasoning"]);
  response.instructions = body["instructions"].text_or("");
  if (const Field previous = body["previous_response_id"]) response.previous_id = previous.text();
  const Field input = body["input"];
  request.messages = read_input(input, find_item);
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
