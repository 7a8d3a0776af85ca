#include "server/openai/shared_fields.h"

#include <algorithm>
#include <random>

#include "base/ascii.h"
#include "base/error.h"
#include "policy/request_check.h"
#include "server/openai/media_parts.h"

namespace ommat::openai {
namespace {

constexpr std::size_t kMaxLabelBytes = 1024;
constexpr std::size_t kMaxMetadataPairs = 16;
constexpr std::size_t kMaxMetadataKeyBytes = 256;
constexpr std::size_t kMaxMetadataValueBytes = 2048;

// Calls `read` on the object that has the details: `outer` itself, or in chat its `member`. Then finishes both.
template <typename Read>
auto read_details(Object& outer, std::string_view member, Dialect dialect, Read read) {
  std::optional<Object> nested;
  if (dialect == Dialect::chat) nested.emplace(outer[member]);
  auto details = read(nested ? *nested : outer);
  if (nested) nested->finish();
  outer.finish();
  return details;
}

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
  for (const auto& [token, bias] : body["logit_bias"].members()) {
    const std::optional<std::uint64_t> id = ascii::to_number(token);
    if (!id || *id > INT32_MAX) throw bias.invalid("is not a token's id; use keys such as \"42\"");
    sampling.bias[static_cast<TokenId>(*id)] = static_cast<float>(bias.number(-100, 100));
  }
  return sampling;
}

std::vector<std::string> read_stop(const Field& field) {
  std::vector<std::string> strings;
  for (const Field& item : field.is_text() ? std::vector{field} : field.items(kMaxStopStrings)) {
    if (item.text().empty()) throw item.invalid("is empty, which would end every answer at once; leave it out");
    strings.push_back(item.text(kMaxStopBytes));
  }
  return strings;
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

Tool read_function(Object& function) {
  const Field name = function["name"];
  const auto is_plain = [](unsigned char c) { return c < 128 && (std::isalnum(c) != 0 || c == '_' || c == '-'); };
  if (name.text(kMaxToolNameBytes).empty() || !std::ranges::all_of(name.text(), is_plain)) {
    throw name.invalid(fmt::format("must be letters, digits, '_' and '-', but is {}", shown(name.text())));
  }
  function["defer_loading"].refuse_unless({"false"});
  function["async"].refuse_unless({"false"});
  const Field parameters = function["parameters"];
  return {.name = name.text(),
          .description = function["description"].text_or(""),
          .parameters = parameters ? parameters.object_json() : R"({"type":"object","properties":{}})",
          .strict = function["strict"].flag_or(false)};
}

void require_function(const Field& type) {
  if (type.text() == "function") return;
  throw type.unsupported(fmt::format("{} is not supported; use \"function\"", shown(type.text())));
}

ToolUse read_tool_use(Object& body, Dialect dialect) {
  ToolUse use;
  const auto is_listed = [&](const std::string& name) { return std::ranges::count(use.tools, name, &Tool::name) > 0; };
  for (const Field& item : body["tools"].items(kMaxTools)) {
    Object entry(item);
    require_function(entry["type"]);
    Tool tool = read_details(entry, "function", dialect, read_function);
    if (is_listed(tool.name)) throw item.invalid(fmt::format("repeats the name {}; rename it", shown(tool.name)));
    use.tools.push_back(std::move(tool));
  }
  use.parallel = body["parallel_tool_calls"].flag_or(true);

  const Field choice = body["tool_choice"];
  if (choice && !choice.is_text()) {
    Object named(choice);
    require_function(named["type"]);
    use.choice = ToolUse::Choice::named;
    use.name = read_details(named, "function", dialect, [](Object& function) { return function["name"].text(); });
    if (!is_listed(use.name)) throw choice.invalid(fmt::format("names {}, which is not in `tools`", shown(use.name)));
    return use;
  }
  const std::string mode = choice.one_of({"auto", "none", "required"}, "auto");
  if (mode == "none") use.choice = ToolUse::Choice::none;
  if (mode == "required") use.choice = ToolUse::Choice::required;
  if (mode == "required" && use.tools.empty()) throw choice.invalid("requires a call, but `tools` lists none");
  return use;
}

void check_harmless_fields(Object& body) {
  for (const char* name : {"user", "safety_identifier", "prompt_cache_key", "prompt_cache_retention"}) {
    std::ignore = body[name].text_or("", kMaxLabelBytes);
  }
  std::ignore = body["prompt_cache_options"].members();
  for (const auto& [key, value] : body["metadata"].members(kMaxMetadataPairs)) {
    if (key.size() > kMaxMetadataKeyBytes) {
      throw value.invalid(fmt::format("its key has {} bytes, but the limit is {}", key.size(), kMaxMetadataKeyBytes));
    }
    std::ignore = value.text(kMaxMetadataValueBytes);
  }
}

Part read_part(const Field& field, Object& part, Dialect dialect) {
  const bool is_chat = dialect == Dialect::chat;
  const Field type_field = part["type"];
  const std::string& type = type_field.text();
  const std::string_view text_type = is_chat ? "text" : "input_text";
  if (type == text_type) return part["text"].text();
  if (type == "refusal") return part["refusal"].text();
  if (type == "output_text" && !is_chat) {
    part.ignore({"annotations", "logprobs", "parsed"});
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
  throw ApiError(404, "model_not_found",
                 fmt::format("model: {} is not served here; ask for {}", shown(asked), json_string(served)), "model");
}

Request read_shared_fields(Object& body, Dialect dialect, std::string_view served_model) {
  if (const Field model = body["model"]) check_model(model.text(), served_model);
  Request request;
  request.answer_choices = read_answer_choices(body["answer_choices"]);
  // An upstream that is only constrained to the choices should give the likeliest too.
  request.sampling = read_sampling(body, /*default_temperature=*/request.answer_choices.empty() ? 1 : 0);
  request.stop = read_stop(body["stop"]);
  request.ignore_eos = body["ignore_eos"].flag_or(false);
  if (const Field skip = body["skip_special_tokens"]) request.keep_special_tokens = !skip.flag_or(true);
  request.cache_salt = body["cache_salt"].text_or("", kMaxLabelBytes);
  request.tool_use = read_tool_use(body, dialect);
  if (body["service_tier"].one_of({"auto", "default", "flex", "scale", "priority", "fast"}, "auto") == "flex") {
    request.lane = Lane::bulk;
  }
  check_harmless_fields(body);
  body["min_p"].refuse_unless({"0"});
  body["repetition_penalty"].refuse_unless({"1"});
  body["moderation"].refuse_unless({});
  return request;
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
  object.ignore({"prompt_cache_breakpoint", "cache_control"});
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
