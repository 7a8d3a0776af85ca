#include "upstream/chat_body.h"

#include <openssl/evp.h>

#include "base/ascii.h"
#include "base/hash.h"
#include "base/json.h"
#include "media/sniff.h"

namespace ommat::upstream {
namespace {

std::string data_url(const Bytes& file) {
  std::string url = "data:image/" + ascii::lower(format_name(sniff_picture(file).value())) + ";base64,";
  const std::size_t start = url.size();
  url.resize(start + (file.size() + 2) / 3 * 4);
  // It also writes a NUL, onto the string's own.
  EVP_EncodeBlock(reinterpret_cast<unsigned char*>(url.data() + start), file.data(), static_cast<int>(file.size()));
  return url;
}

const char* detail_name(Detail detail) {
  if (detail == Detail::automatic) return "auto";
  return detail == Detail::low ? "low" : "high";
}

Json part_json(const Part& part) {
  const auto* picture = std::get_if<Picture>(&part);
  if (picture == nullptr) return {{"type", "text"}, {"text", std::get<std::string>(part)}};
  return {{"type", "image_url"},
          {"image_url", {{"url", data_url(*picture->file)}, {"detail", detail_name(picture->detail)}}}};
}

// A lone text goes as a string, which is all that some servers' text models take.
Json content_json(const Message& message) {
  if (message.parts.empty()) return message.tool_calls.empty() ? Json("") : Json();
  const auto* text = std::get_if<std::string>(&message.parts.front());
  if (text != nullptr && message.parts.size() == 1) return *text;
  Json parts = Json::array();
  for (const Part& part : message.parts) parts.push_back(part_json(part));
  return parts;
}

Json message_json(const Message& message) {
  Json json = {{"role", message.role}, {"content", content_json(message)}};
  for (const ToolCall& call : message.tool_calls) {
    json["tool_calls"].push_back(
        {{"id", call.id}, {"type", "function"}, {"function", {{"name", call.name}, {"arguments", call.arguments}}}});
  }
  if (!message.tool_call_id.empty()) json["tool_call_id"] = message.tool_call_id;
  return json;
}

Json schema_of(const Request& request) { return parse_json(*request.schema, "the schema"); }

Json parameters_of(const Tool& tool) { return parse_json(tool.parameters, "the parameters of the tool " + tool.name); }

void add_sampling(Json& body, const Sampling& sampling) {
  body["temperature"] = sampling.temperature;
  body["top_p"] = sampling.top_p;
  body["seed"] = static_cast<std::int64_t>(sampling.seed);  // the API's seeds are signed
  if (sampling.top_k != 0) body["top_k"] = sampling.top_k;
  if (sampling.frequency_penalty != 0) body["frequency_penalty"] = sampling.frequency_penalty;
  if (sampling.presence_penalty != 0) body["presence_penalty"] = sampling.presence_penalty;
  for (const auto& [token, bias] : sampling.bias) body["logit_bias"][std::to_string(token)] = bias;
}

void add_tools(Json& body, const ToolUse& use) {
  if (use.tools.empty()) return;
  for (const Tool& tool : use.tools) {
    Json function = {{"name", tool.name}};
    if (!tool.description.empty()) function["description"] = tool.description;
    if (!tool.parameters.empty()) function["parameters"] = parameters_of(tool);
    if (tool.strict) function["strict"] = true;
    body["tools"].push_back({{"type", "function"}, {"function", std::move(function)}});
  }
  if (use.choice == ToolUse::Choice::none) body["tool_choice"] = "none";
  if (use.choice == ToolUse::Choice::required) body["tool_choice"] = "required";
  if (use.choice == ToolUse::Choice::named) {
    body["tool_choice"] = {{"type", "function"}, {"function", {{"name", use.name}}}};
  }
  if (!use.parallel) body["parallel_tool_calls"] = false;
}

}  // namespace

void check_schemas(const Request& request) {
  if (request.schema) schema_of(request);
  for (const Tool& tool : request.tool_use.tools) {
    if (!tool.parameters.empty()) parameters_of(tool);
  }
}

std::string chat_body(const Request& request, std::string_view model, std::optional<std::size_t> max_tokens) {
  Json body = {{"model", model}, {"stream", true}, {"stream_options", {{"include_usage", true}}}};
  if (max_tokens) body["max_tokens"] = *max_tokens;
  add_sampling(body, request.sampling);
  if (request.choices != 1) body["n"] = request.choices;
  if (!request.stop.empty()) body["stop"] = request.stop;
  if (request.top_logprobs) {
    body["logprobs"] = true;
    body["top_logprobs"] = *request.top_logprobs;
  }
  if (request.schema) {
    body["response_format"] = {{"type", "json_schema"},
                               {"json_schema", {{"name", "answer"}, {"strict", true}, {"schema", schema_of(request)}}}};
  }
  if (!request.answer_choices.empty()) body["answer_choices"] = request.answer_choices;
  add_tools(body, request.tool_use);
  if (request.lane == Lane::bulk) body["service_tier"] = "flex";
  if (request.ignore_eos) body["ignore_eos"] = true;
  // The salt may hold a key's name, and bytes that JSON cannot carry.
  if (!request.cache_salt.empty()) body["cache_salt"] = Hasher().add(as_bytes(request.cache_salt)).hex();
  for (const Message& message : request.messages) body["messages"].push_back(message_json(message));
  return to_text(body);
}

}  // namespace ommat::upstream
