#include "upstream/chat_body.h"

#include "base/ascii.h"
#include "base/base64.h"
#include "base/completion_json.h"
#include "base/hash.h"
#include "base/json.h"
#include "media/sniff.h"
#include "media/video/audio.h"

namespace ommat::upstream {
namespace {

std::string_view audio_format(const Audio& audio) {
  std::string_view type = probe_audio(source_of(audio.file), audio.name).media_type;
  type.remove_prefix(type.find('/') + 1);
  if (type == "mpeg") return "mp3";
  return type == "mp4" ? "m4a" : type;
}

// JSON text in pieces. Files are encoded straight into the joined text, which is then their only copy.
class BodyText {
 public:
  void add(std::string_view text) { pieces_.back().text += text; }

  void add_base64(const Bytes& file) {
    pieces_.back().file = &file;
    pieces_.emplace_back();
  }

  // Leaves an object open, for one more member's value.
  void open(const Json& object, std::string_view member) {
    std::string text = to_text(object);
    text.pop_back();
    add(fmt::format(R"({},"{}":)", text, member));
  }

  template <typename Item, typename AddItem>
  void add_array(const std::vector<Item>& items, AddItem add_item) {
    add("[");
    for (const Item& item : items) {
      if (&item != &items.front()) add(",");
      add_item(*this, item);
    }
    add("]");
  }

  [[nodiscard]] std::string join() const {
    std::size_t bytes = 0;
    for (const auto& [text, file] : pieces_) bytes += text.size() + (file != nullptr ? base64_bytes(file->size()) : 0);
    std::string joined;
    joined.reserve(bytes);
    for (const auto& [text, file] : pieces_) {
      joined += text;
      if (file != nullptr) joined = to_base64(*file, std::move(joined));
    }
    return joined;
  }

 private:
  struct Piece {
    std::string text;
    const Bytes* file = nullptr;  // after the text
  };

  std::vector<Piece> pieces_ = std::vector<Piece>(1);
};

void add_part(BodyText& body, const Part& part) {
  if (const auto* picture = std::get_if<Picture>(&part)) {
    body.add(fmt::format(R"({{"type":"image_url","image_url":{{"url":"data:image/{};base64,)",
                         ascii::lower(format_name(sniff_picture(*picture->file).value()))));
    body.add_base64(*picture->file);
    body.add(fmt::format(R"(","detail":"{}"}}}})", detail_name(picture->detail)));
  } else if (const auto* audio = std::get_if<Audio>(&part)) {
    body.add(R"({"type":"input_audio","input_audio":{"data":")");
    body.add_base64(*audio->file);
    body.add(fmt::format(R"(","format":"{}"}}}})", audio_format(*audio)));
  } else {
    body.add(to_text({{"type", "text"}, {"text", std::get<std::string>(part)}}));
  }
}

// A lone text goes as a string, which is all that some servers' text models take.
void add_content(BodyText& body, const Message& message) {
  if (message.parts.empty()) return body.add(message.tool_calls.empty() ? R"("")" : "null");
  const auto* text = std::get_if<std::string>(&message.parts.front());
  if (text != nullptr && message.parts.size() == 1) return body.add(to_text(*text));
  body.add_array(message.parts, add_part);
}

void add_message(BodyText& body, const Message& message, Vendor vendor) {
  Json json = {{"role", message.role}};
  if (!message.name.empty()) json["name"] = message.name;
  // Hosted services take no reasoning back, and some unknown ones refuse it.
  if (!message.reasoning.empty() && vendor != Vendor::hosted && vendor != Vendor::other) {
    if (vendor != Vendor::ollama) json["reasoning_content"] = message.reasoning;
    if (vendor == Vendor::ollama || vendor == Vendor::vllm) json["reasoning"] = message.reasoning;
  }
  for (const ToolCall& call : message.tool_calls) json["tool_calls"].push_back(tool_call_json(call));
  if (!message.tool_call_id.empty()) json["tool_call_id"] = message.tool_call_id;
  body.open(json, "content");
  add_content(body, message);
  body.add("}");
}

Json schema_of(const Request& request) { return parse_json(*request.schema, "the schema"); }

Json parameters_of(const Tool& tool) { return parse_json(tool.parameters, "the parameters of the tool " + tool.name); }

void add_sampling(Json& body, const Sampling& sampling, Vendor vendor) {
  body["temperature"] = sampling.temperature;
  body["top_p"] = sampling.top_p;
  body["seed"] = static_cast<std::int64_t>(sampling.seed);  // the API's seeds are signed
  if (sampling.top_k != 0) body["top_k"] = sampling.top_k;
  if (sampling.min_p != 0) body["min_p"] = sampling.min_p;
  if (sampling.repetition_penalty != 1) {
    // By way of its shortest digits, so that 1.1 does not arrive as 1.100000023841858.
    body[vendor == Vendor::llama_server ? "repeat_penalty" : "repetition_penalty"] =
        from_text(fmt::format("{}", sampling.repetition_penalty));
  }
  if (sampling.frequency_penalty != 0) body["frequency_penalty"] = sampling.frequency_penalty;
  if (sampling.presence_penalty != 0) body["presence_penalty"] = sampling.presence_penalty;
  for (const auto& [token, bias] : sampling.bias) body["logit_bias"][std::to_string(token)] = bias;
}

// A server that renders chat templates hands them a switch; the others know only OpenAI's effort. An unknown one gets
// both.
void add_thinking(Json& body, const Thinking& thinking, Vendor vendor) {
  const bool knows_only_effort = vendor == Vendor::hosted || vendor == Vendor::ollama;
  if (thinking.enabled && !knows_only_effort) body["chat_template_kwargs"]["enable_thinking"] = *thinking.enabled;
  if (thinking.enabled && (knows_only_effort || vendor == Vendor::other)) {
    body["reasoning_effort"] = *thinking.enabled ? "medium" : "none";
  }
  if (!thinking.effort.empty() && (thinking.effort != "none" || !body.contains("chat_template_kwargs"))) {
    body["reasoning_effort"] = thinking.effort;
  }
  if (thinking.max_tokens) {
    body[vendor == Vendor::llama_server ? "thinking_budget_tokens" : "thinking_token_budget"] = *thinking.max_tokens;
  }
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

Json chat_fields(const Request& request, Vendor vendor, std::string_view model, std::optional<std::size_t> max_tokens) {
  Json body = {{"model", model}, {"stream", true}, {"stream_options", {{"include_usage", true}}}};
  if (max_tokens) body["max_tokens"] = *max_tokens;
  add_sampling(body, request.sampling, vendor);
  add_thinking(body, request.thinking, vendor);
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
  // Other servers drop a document model's structure unless they are told not to, and only its name shows what it is.
  if (const bool is_document_model = ascii::lower(model).find("docling") != std::string::npos;
      is_document_model || request.keep_special_tokens.value_or(false)) {
    body["skip_special_tokens"] = false;
  }
  // The salt may hold a key's name, and bytes that JSON cannot carry.
  if (!request.cache_salt.empty()) body["cache_salt"] = Hasher().add(as_bytes(request.cache_salt)).hex();
  return body;
}

std::vector<std::string> ignored_fields(const Json& fields, Vendor vendor) {
  std::vector<std::string> ignored;
  if (vendor == Vendor::llama_server) ignored = {"skip_special_tokens", "cache_salt"};
  if (vendor == Vendor::ollama) {
    ignored = {"skip_special_tokens",  "cache_salt", "top_k",      "min_p",
               "repetition_penalty",   "logit_bias", "ignore_eos", "tool_choice",
               "thinking_token_budget"};
  }
  std::erase_if(ignored, [&](const std::string& name) { return !fields.contains(name); });
  return ignored;
}

std::string chat_body(const Json& fields, const std::vector<Message>& messages, Vendor vendor) {
  BodyText text;
  text.open(fields, "messages");
  text.add_array(messages, [vendor](BodyText& body, const Message& message) { add_message(body, message, vendor); });
  text.add("}");
  return text.join();
}

}  // namespace ommat::upstream
