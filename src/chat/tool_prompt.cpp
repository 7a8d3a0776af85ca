#include "chat/tool_prompt.h"

#include <algorithm>
#include <array>
#include <set>

#include "base/error.h"
#include "base/hash.h"
#include "base/json.h"
#include "text/schema.h"

namespace ommat {
namespace {

// OpenAI's rule. It also lets a name stand in JSON and in a grammar as it is.
void check_name(const std::string& name) {
  const auto is_allowed = [](char c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '_' || c == '-';
  };
  if (name.empty() || name.size() > kMaxToolNameBytes || !std::ranges::all_of(name, is_allowed)) {
    throw bad_input("{:.80} cannot be a tool's name; use 1 to {} letters, digits, '_' and '-'", to_text(name),
                    kMaxToolNameBytes);
  }
}

void check_limits(std::string_view what, std::size_t count, std::size_t bytes) {
  if (count > kMaxTools) throw bad_input("{} {} are over the limit of {}; send fewer", count, what, kMaxTools);
  if (bytes > kMaxToolsBytes) {
    throw bad_input("the {} take {}, over the limit of {}; shorten them", what, format_size(bytes),
                    format_size(kMaxToolsBytes));
  }
}

Json quote_all(const Json& value, const Tokenizer& tokenizer) {
  if (value.is_string()) return tokenizer.quote(value.get_ref<const std::string&>());
  if (!value.is_structured()) return value;
  Json quoted(value.type());
  for (const auto& [key, item] : value.items()) {
    (value.is_array() ? quoted.emplace_back() : quoted[tokenizer.quote(key)]) = quote_all(item, tokenizer);
  }
  return quoted;
}

bool lists_all_it_needs(const Json& schema) {
  if (!schema.contains("properties") || schema.contains("minProperties")) return false;
  return std::ranges::all_of(schema.value("required", Json::array()), [&](const Json& name) {
    return name.is_string() && schema["properties"].contains(name.get<std::string>());
  });
}

// Returns false on meeting an object that several schemas describe together, since each lists only some properties.
bool close_objects(Json& schema, bool is_root) {
  if (schema.is_array()) return std::ranges::all_of(schema, [](Json& item) { return close_objects(item, false); });
  if (!schema.is_object()) return true;
  const auto has_any = [&](std::initializer_list<const char*> keywords) {
    return std::ranges::any_of(keywords, [&](const char* keyword) { return schema.contains(keyword); });
  };
  if (json_at(schema, "allOf").size() > 1 ||
      (has_any({"allOf", "anyOf", "oneOf", "$ref"}) && has_any({"properties", "required", "minProperties"}))) {
    return false;
  }
  // Inside the arguments, an object that lists nothing is a free-form one.
  if (lists_all_it_needs(schema) && (is_root || !schema["properties"].empty()) && !has_any({"additionalProperties"})) {
    schema["additionalProperties"] = false;
  }
  for (const char* keyword : {"properties", "$defs", "definitions"}) {
    if (!schema.contains(keyword)) continue;
    if (!std::ranges::all_of(schema[keyword], [](Json& item) { return close_objects(item, false); })) return false;
  }
  return std::ranges::all_of(
      std::array{"items", "prefixItems", "additionalProperties", "allOf", "anyOf", "oneOf"},
      [&](const char* keyword) { return !schema.contains(keyword) || close_objects(schema[keyword], false); });
}

}  // namespace

void check_tools(const std::vector<Tool>& tools) {
  std::size_t bytes = 0;
  for (const Tool& tool : tools) bytes += tool.description.size() + tool.parameters.size();
  check_limits("tools", tools.size(), bytes);
  std::set<std::string_view> names;
  for (const Tool& tool : tools) {
    check_name(tool.name);
    if (!names.insert(tool.name).second) throw bad_input("two tools are named '{}'; rename one", tool.name);
  }
}

std::string new_call_id() { return "call_" + random_hex(24); }

Json parameters_of(const Tool& tool) {
  const std::string name = fmt::format("the parameters of tool '{}'", tool.name);
  Json schema = tool.parameters.empty() ? Json::object() : parse_schema(tool.parameters, name);
  if (!schema.is_object() || schema.value("type", Json("object")) != "object") {
    throw bad_input(R"({}: do not describe an object; give a JSON Schema with "type": "object")", name);
  }
  if (schema.empty()) return {{"type", "object"}, {"properties", Json::object()}, {"additionalProperties", false}};
  schema["type"] = "object";
  return schema;
}

Json arguments_schema(const Tool& tool) {
  Json schema = parameters_of(tool);
  return close_objects(schema, /*is_root=*/true) ? schema : parameters_of(tool);
}

Json tools_for_template(const std::vector<Tool>& tools, const Tokenizer& tokenizer) {
  check_tools(tools);
  Json list = Json::array();
  for (const Tool& tool : tools) {
    const Json function = {{"name", tokenizer.quote(tool.name)},
                           {"description", tokenizer.quote(tool.description)},
                           {"parameters", quote_all(parameters_of(tool), tokenizer)}};
    list.push_back({{"type", "function"}, {"function", function}});
  }
  return list;
}

Json tool_calls_for_template(const std::vector<ToolCall>& calls, const Tokenizer& tokenizer) {
  std::size_t bytes = 0;
  for (const ToolCall& call : calls) bytes += call.id.size() + call.arguments.size();
  check_limits("tool calls of one message", calls.size(), bytes);
  Json list = Json::array();
  for (const ToolCall& call : calls) {
    check_name(call.name);
    const std::string name = fmt::format("the arguments of a call of '{}'", call.name);
    const Json arguments = call.arguments.empty() ? Json::object() : parse_json(call.arguments, name);
    if (!arguments.is_object()) throw bad_input("{}: are a JSON {}; give an object", name, arguments.type_name());
    const Json function = {{"name", tokenizer.quote(call.name)}, {"arguments", quote_all(arguments, tokenizer)}};
    list.push_back({{"id", tokenizer.quote(call.id)}, {"type", "function"}, {"function", function}});
  }
  return list;
}

}  // namespace ommat
