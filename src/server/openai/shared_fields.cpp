#include "server/openai/shared_fields.h"

#include <algorithm>
#include <random>

#include "base/ascii.h"
#include "base/error.h"
#include "policy/request_check.h"
#include "policy/sampler.h"
#include "server/openai/media_parts.h"
#include "server/openai/tool_fields.h"

namespace ommat::openai {
namespace {

constexpr std::size_t kMaxLabelBytes = 1024;
constexpr std::size_t kMaxMetadataPairs = 16;
constexpr std::size_t kMaxMetadataKeyBytes = 256;
constexpr std::size_t kMaxMetadataValueBytes = 2048;

std::uint64_t random_seed() {
  std::random_device entropy;
  // Narrow enough for any upstream, even after a choice's index is added.
  return entropy() >> 2;
}

Sampling read_sampling(Object& body, double default_temperature) {
  Sampling sampling;
  sampling.temperature = body["temperature"].number_or(default_temperature, 0, 2);
  sampling.top_p = body["top_p"].number_or(1, 0, 1);
  // Other servers spell "keep all" as -1.
  if (const Field k = body["top_k"]) sampling.top_k = std::max(0, static_cast<int>(k.integer(-1, INT32_MAX)));
  const Field seed = body["seed"];
  sampling.seed = seed ? seed.bits() : random_seed();
  sampling.frequency_penalty = static_cast<float>(body["frequency_penalty"].number_or(0, -2, 2));
  sampling.presence_penalty = static_cast<float>(body["presence_penalty"].number_or(0, -2, 2));
  sampling.min_p = body["min_p"].number_or(0, 0, 1);
  sampling.repetition_penalty =
      static_cast<float>(body["repetition_penalty"].number_or(1, kMinRepetitionPenalty, kMaxRepetitionPenalty));
  for (const auto& [token, bias] : body["logit_bias"].members()) {
    const std::optional<std::uint64_t> id = ascii::to_number(token);
    if (!id || *id > INT32_MAX) throw bias.invalid("is not a token's id; use keys such as \"42\"");
    sampling.bias[static_cast<TokenId>(*id)] = static_cast<float>(bias.number(-100, 100));
  }
  return sampling;
}

std::vector<std::string> read_answer_choices(const Field& field) {
  if (!field) return {};
  const std::vector<Field> items = field.items(kMaxAnswerChoices);
  std::vector<std::string> choices;
  choices.reserve(items.size());
  for (const Field& item : items) choices.push_back(item.text(kMaxAnswerChoiceBytes));
  try {
    check_answer_choices(choices);
  } catch (const Error& error) {
    throw field.invalid(error.what());
  }
  return choices;
}

// OpenAI's effort, and vLLM's switch and budget. Where they disagree, the switch wins.
Thinking read_thinking_fields(Object& body, const Field& effort) {
  Thinking thinking{.effort = effort.one_of({"none", "minimal", "low", "medium", "high", "xhigh", "max"}, "")};
  if (effort) thinking.enabled = thinking.effort != "none";
  Object switches(body["chat_template_kwargs"]);
  if (const Field enable = switches["enable_thinking"]; enable && enable.flag_or(false) != thinking.enabled) {
    thinking = {.enabled = enable.flag_or(false)};
  }
  switches.finish();
  if (const Field budget = body["thinking_token_budget"])
    thinking.max_tokens = static_cast<std::size_t>(budget.integer(0, INT32_MAX));
  return thinking;
}

void check_harmless_fields(Object& body) {
  for (const char* name : {"user", "safety_identifier", "prompt_cache_key", "prompt_cache_retention"}) {
    std::ignore = body[name].text_or("", kMaxLabelBytes);
  }
  for (const char* name : {"prompt_cache_options", "storage_routing", "client_metadata"})
    std::ignore = body[name].members();
  read_metadata(body["metadata"]);
}

Part read_part(const Field& field, Object& part, Dialect dialect) {
  const bool is_chat = dialect == Dialect::chat;
  const Field type_field = part["type"];
  const std::string& type = type_field.text();
  const std::string_view text_type = is_chat ? "text" : "input_text";
  if (type == text_type) return part["text"].text();
  if (type == "refusal") return part["refusal"].text();
  if (type == "output_text" && !is_chat) {
    part.ignore({"logprobs", "parsed"});
    return part["text"].text();
  }
  if (std::optional<Part> media = read_media_part(field, part, type, dialect)) return std::move(*media);
  throw type_field.unsupported(fmt::format(R"({} is not supported; use "{}", "{}", "video_url", "input_audio" or "{}")",
                                           shown(type), text_type, is_chat ? "image_url" : "input_image",
                                           is_chat ? "file" : "input_file"));
}

}  // namespace

bool names_model(std::string_view asked, std::string_view served) {
  std::string_view last_part = served.substr(0, served.find_last_not_of('/') + 1);
  last_part.remove_prefix(last_part.rfind('/') + 1);
  return asked == served || asked == last_part;
}

void check_model(std::string_view asked, std::string_view served) {
  if (names_model(asked, served)) return;
  throw HttpError(404, "model_not_found",
                  fmt::format("model: {} is not served here; ask for {}", shown(asked), to_text(served)), "model");
}

Request read_common_fields(Object& body, std::string_view served_model, double default_temperature) {
  if (const Field model = body["model"]) check_model(model.text(), served_model);
  Request request;
  request.sampling = read_sampling(body, default_temperature);
  request.ignore_eos = body["ignore_eos"].flag_or(false);
  if (const Field skip = body["skip_special_tokens"]) request.keep_special_tokens = !skip.flag_or(true);
  request.cache_salt = body["cache_salt"].text_or("", kMaxLabelBytes);
  return request;
}

Request read_shared_fields(Object& body, Dialect dialect, std::string_view served_model) {
  const Field choices = body["answer_choices"];
  // An upstream that is only constrained to the choices should give the likeliest too.
  Request request = read_common_fields(body, served_model, /*default_temperature=*/choices ? 0 : 1);
  request.answer_choices = read_answer_choices(choices);
  request.stop = read_stop(body["stop"]);
  request.tool_use = read_tool_use(body, dialect);
  request.thinking = read_thinking_fields(
      body, dialect == Dialect::chat ? body["reasoning_effort"] : Object(body["reasoning"])["effort"]);
  if (body["service_tier"].one_of({"auto", "default", "flex", "scale", "priority", "fast"}, "auto") == "flex") {
    request.lane = Lane::bulk;
  }
  check_harmless_fields(body);
  body["moderation"].refuse_unless({});
  body["include_stop_str_in_output"].refuse_unless({"false"});
  body["spaces_between_special_tokens"].refuse_unless({"false"});
  return request;
}

Json read_metadata(const Field& field) {
  Json metadata;
  for (const auto& [key, value] : field.members(kMaxMetadataPairs)) {
    if (key.size() > kMaxMetadataKeyBytes) {
      throw value.invalid(fmt::format("its key has {} bytes, but the limit is {}", key.size(), kMaxMetadataKeyBytes));
    }
    metadata[key] = value.text(kMaxMetadataValueBytes);
  }
  return metadata;
}

std::vector<std::string> read_stop(const Field& field) {
  std::vector<std::string> strings;
  for (const Field& item : field.is_text() ? std::vector{field} : field.items(kMaxStopStrings)) {
    if (item.text().empty()) throw item.invalid("is empty, which would end every answer at once; leave it out");
    strings.push_back(item.text(kMaxStopBytes));
  }
  return strings;
}

std::optional<std::size_t> read_max_tokens(const Field& field) {
  if (!field) return std::nullopt;
  return static_cast<std::size_t>(field.integer(1, INT32_MAX));
}

int read_top_logprobs(const Field& field) { return field ? static_cast<int>(field.integer(0, kMaxTopLogprobs)) : 0; }

std::optional<std::string> read_format(const Field& field, Dialect dialect) {
  if (!field) return std::nullopt;
  Object format(field);
  const std::string type = format["type"].one_of({"text", "json_object", "json_schema"});
  if (type == "json_schema") {
    return read_details(format, "json_schema", dialect, [](Object& details) {
      std::ignore = details["name"].text_or("");
      std::ignore = details["description"].text_or("");
      std::ignore = details["strict"].flag_or(true);
      return details["schema"].object_json();
    });
  }
  format.finish();
  if (type == "text") return std::nullopt;
  return R"({"type":"object"})";
}

Part read_content_part(const Field& field, Dialect dialect) {
  Object object(field);
  Part part = read_part(field, object, dialect);
  object.ignore({"prompt_cache_breakpoint", "cache_control", "annotations", "id", "index", "uuid"});
  object.finish();
  return part;
}

std::vector<Part> read_content(const Field& field, Dialect dialect) {
  if (!field || field.is_text()) return {field.text()};
  std::vector<Part> parts;
  for (const Field& item : field.items()) parts.push_back(read_content_part(item, dialect));
  return parts;
}

}  // namespace ommat::openai
