#include "chat/argument_schema.h"

#include <fmt/format.h>
#include <algorithm>
#include <array>
#include <initializer_list>

#include "chat/tool_prompt.h"
#include "text/schema.h"

namespace ommat {
namespace {

constexpr std::array kDefinitionKeywords = {"$defs", "definitions"};

bool says_only(const Json& schema, std::initializer_list<std::string_view> keywords) {
  if (!schema.is_object()) return false;
  for (const auto& [keyword, value] : schema.items()) {
    const bool defines = keyword == kDefinitionKeywords[0] || keyword == kDefinitionKeywords[1];
    if (!defines && std::ranges::count(keywords, keyword) == 0) return false;
  }
  return true;
}

// Only such a reference still holds when its part of the schema is given the definitions and stands alone.
bool refers_only_to_definitions(const Json& value) {
  if (value.contains("$id") || value.contains("$anchor")) return false;
  if (json_at(value, "$ref").is_string()) {
    const std::string target = text_at(value, "$ref");
    if (!target.starts_with("#/$defs/") && !target.starts_with("#/definitions/")) return false;
  }
  return !value.is_structured() || std::ranges::all_of(value, refers_only_to_definitions);
}

// Neither notation can escape a key.
bool is_plain_key(std::string_view key) {
  return !key.empty() && key.find_first_of("{}[]<>,:\" \t\r\n") == std::string_view::npos;
}

}  // namespace

ArgumentSchema::ArgumentSchema(const Tool& tool)
    : name_(fmt::format("the parameters of tool '{}'", tool.name)),
      root_(without_annotations(arguments_schema(tool), name_)),
      can_be_split_(refers_only_to_definitions(root_)) {}

const Json* ArgumentSchema::resolved(const Json& schema) const {
  if (!says_only(schema, {"$ref"}) || !json_at(schema, "$ref").is_string()) return &schema;
  for (const char* keyword : kDefinitionKeywords) {
    for (const auto& [name, definition] : json_at(root_, keyword).items()) {
      if (schema["$ref"] == fmt::format("#/{}/{}", keyword, name)) return &definition;
    }
  }
  return &schema;
}

std::optional<ArgumentSchema::Text> ArgumentSchema::text(const Json& schema) const {
  const Json* other = beside_null(schema);
  const Json& own = *resolved(other != nullptr ? *other : schema);
  Text text{.may_be_null = other != nullptr};
  if (own == Json{{"type", "string"}}) return text;
  if (own == Json{{"type", Json::array({"string", "null"})}}) return Text{.may_be_null = true};
  if (!says_only(own, {"type", "enum"}) || own.value("type", Json("string")) != "string") return std::nullopt;
  if (!json_at(own, "enum").is_array() || own["enum"].empty()) return std::nullopt;
  for (const Json& option : own["enum"]) {
    if (!option.is_string() || option.get_ref<const std::string&>().find('\n') != std::string::npos)
      return std::nullopt;
    text.options.push_back(option.get<std::string>());
  }
  return text;
}

std::optional<std::vector<ArgumentSchema::Member>> ArgumentSchema::members(const Json& schema) const {
  const Json& own = *resolved(schema);
  if (!can_be_split_ || !says_only(own, {"type", "properties", "required", "additionalProperties"}) ||
      json_at(own, "type") != "object" || !own.contains("properties") ||
      json_at(own, "additionalProperties") != false) {
    return std::nullopt;
  }
  const Json required = own.value("required", Json::array());
  std::vector<Member> members;
  for (auto property = own["properties"].begin(); property != own["properties"].end(); ++property) {
    if (!is_plain_key(property.key()) || !property->is_object()) return std::nullopt;
    members.push_back({property.key(), &*property, std::ranges::count(required, Json(property.key())) > 0});
  }
  const auto listed = static_cast<std::size_t>(std::ranges::count(members, true, &Member::is_required));
  return required.is_array() && listed == required.size() ? std::optional(members) : std::nullopt;
}

const Json* ArgumentSchema::items(const Json& schema) const {
  const Json& own = *resolved(schema);
  const bool is_list = says_only(own, {"type", "items"}) && json_at(own, "type") == "array";
  return is_list && json_at(own, "items").is_object() ? &own["items"] : nullptr;
}

const Json* ArgumentSchema::beside_null(const Json& schema) const {
  const Json& own = *resolved(schema);
  if (!says_only(own, {"anyOf"}) || !json_at(own, "anyOf").is_array() || own["anyOf"].size() != 2) return nullptr;
  for (const std::size_t null : {0, 1}) {
    if (own["anyOf"][null] == Json{{"type", "null"}}) return &own["anyOf"][1 - null];
  }
  return nullptr;
}

std::string ArgumentSchema::json_lark(const Json& schema) const {
  Json alone = schema;
  if (to_text(schema).find("$ref") != std::string::npos) {
    for (const char* keyword : kDefinitionKeywords) {
      if (root_.contains(keyword)) alone[keyword] = root_[keyword];
    }
  }
  return schema_to_lark(std::move(alone), name_);
}

}  // namespace ommat
