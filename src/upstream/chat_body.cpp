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

const char* detail_name(Detail detail) {
  if (detail == Detail::automatic) return "auto";
  return detail == Detail::low ? "low" : "high";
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

void add_message(BodyText& body, const Message& message) {
  Json json = {{"role", message.role}};
  for (const ToolCall& call : message.tool_calls) json["tool_calls"].push_back(tool_call_json(call));
  if (!message.tool_call_id.empty()) json["tool_call_id"] = message.tool_call_id;
  body.open(json, "content");
  add_content(body, message);
  body.add("}");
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
  // Other servers drop a document model's structure unless they are told not to, and only its name shows what it is.
  if (const bool is_document_model = ascii::lower(model).find("docling") != std::string::npos;
      is_document_model || request.keep_special_tokens.value_or(false)) {
    body["skip_special_tokens"] = false;
  }
  // The salt may hold a key's name, and bytes that JSON cannot carry.
  if (!request.cache_salt.empty()) body["cache_salt"] = Hasher().add(as_bytes(request.cache_salt)).hex();
  BodyText text;
  text.open(body, "messages");
  text.add_array(request.messages, add_message);
  text.add("}");
  return text.join();
}

}  // namespace ommat::upstream
