#include "text/schema.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/json.h"

namespace ommat {
namespace {

// Keywords by what they hold: schemas by name; a schema or a list of them; anything else.
constexpr std::array kHoldNamedSchemas = {"properties", "patternProperties", "$defs", "definitions"};
constexpr std::array kHoldSchemas = {"items", "prefixItems", "additionalItems", "additionalProperties", "anyOf",
                                     "allOf", "oneOf"};
constexpr std::array kHoldValues = {"type",
                                    "enum",
                                    "const",
                                    "$ref",
                                    "$id",
                                    "$anchor",
                                    "required",
                                    "minProperties",
                                    "maxProperties",
                                    "minItems",
                                    "maxItems",
                                    "minLength",
                                    "maxLength",
                                    "pattern",
                                    "format",
                                    "minimum",
                                    "maximum",
                                    "exclusiveMinimum",
                                    "exclusiveMaximum",
                                    "multipleOf"};
// These say nothing about which values are valid.
constexpr std::array kAnnotations = {"title",         "description",      "default",        "examples", "example",
                                     "$comment",      "$schema",          "deprecated",     "readOnly", "writeOnly",
                                     "discriminator", "contentMediaType", "contentEncoding"};

bool is_among(std::string_view keyword, const auto& keywords) {
  return std::ranges::find(keywords, keyword) != keywords.end();
}

// llguidance ignores keywords that it does not know, so a misspelt limit would go unenforced. It also takes
// options from "$schema" and "x-guidance", so annotations are left out.
class KeywordCheck {
 public:
  explicit KeywordCheck(std::string_view name) : name_(name) {}

  void strip(Json& schema, const std::string& path) {
    if (++subschemas_ > kMaxSubschemas) {
      throw bad_input("{}: has more than the limit of {} subschemas; make it smaller", name_, kMaxSubschemas);
    }
    if (schema.is_boolean()) return;
    if (!schema.is_object()) {
      throw bad_input("{}: has a JSON {} at {:.200}, where a schema belongs; give an object", name_, schema.type_name(),
                      path);
    }
    count_properties(schema);
    Json kept = Json::object();
    for (const auto& [keyword, value] : schema.items()) {
      if (is_among(keyword, kAnnotations) || keyword.starts_with("x-")) continue;
      if (!is_among(keyword, kHoldValues)) strip_inside(keyword, value, path);
      kept[keyword] = std::move(value);
    }
    schema = std::move(kept);
  }

 private:
  void count_properties(const Json& schema) {
    if (schema.contains("properties")) described_ += schema["properties"].size();
    if (schema.contains("required")) required_ += schema["required"].size();
    if (std::max(described_, required_) > kMaxSchemaProperties) {
      throw bad_input("{}: has more than the limit of {} properties; make it smaller", name_, kMaxSchemaProperties);
    }
  }

  void strip_inside(const std::string& keyword, Json& value, const std::string& path) {
    const bool named = is_among(keyword, kHoldNamedSchemas);
    if (!named && !is_among(keyword, kHoldSchemas)) {
      throw bad_input("{}: the keyword {:.80} at {:.200} is not supported; remove it, or check its spelling", name_,
                      to_text(keyword), path);
    }
    if (named && !value.is_object()) {
      throw bad_input("{}: \"{}\" at {:.200} is a JSON {}; give an object", name_, keyword, path, value.type_name());
    }
    if (!named && !value.is_array()) return strip(value, fmt::format("{:.200}/{}", path, keyword));
    for (const auto& [key, schema] : value.items()) strip(schema, fmt::format("{:.200}/{}/{}", path, keyword, key));
  }

  std::string_view name_;
  std::size_t subschemas_ = 0;
  std::size_t described_ = 0;
  std::size_t required_ = 0;
};

}  // namespace

Json parse_schema(std::string_view text, std::string_view name) {
  if (text.size() > kMaxSchemaBytes) {
    throw bad_input("{}: is {}, over the limit of {}; make it smaller", name, format_size(text.size()),
                    format_size(kMaxSchemaBytes));
  }
  return parse_json(text, name);
}

Json without_annotations(Json schema, std::string_view name) {
  KeywordCheck(name).strip(schema, "#");
  return schema;
}

std::string schema_to_lark(Json schema, std::string_view name) {
  schema = without_annotations(std::move(schema), name);
  if (schema == false) throw bad_input("{}: is false, which no answer satisfies; give an object", name);
  if (schema == true) schema = Json::object();
  schema["x-guidance"] = {{"whitespace_flexible", false}, {"item_separator", ", ?"}, {"key_separator", ": ?"}};
  return "%json " + to_text(schema);
}

}  // namespace ommat
