#include "chat/call_notation.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <vector>

#include "base/ascii.h"
#include "chat/argument_schema.h"

// The arguments are put together as text, since parsing would round long numbers.
namespace ommat {
namespace {

bool skip_prefix(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

// What comes before `end`. Both are taken off `text`.
std::optional<std::string_view> take_until(std::string_view& text, std::string_view end) {
  const std::size_t at = text.find(end);
  if (at == std::string_view::npos) return std::nullopt;
  return std::exchange(text, text.substr(at + end.size())).substr(0, at);
}

std::string xml_value_as_json(std::string_view value, const std::optional<ArgumentSchema::Text>& text) {
  const bool says_null = value == "null" || value == "None";
  if (text && !(text->may_be_null && says_null)) return to_text(value);
  if (says_null) return "null";
  return value == "True" || value == "False" ? ascii::lower(value) : std::string(value);
}

std::optional<std::string> xml_arguments(std::string_view text, const Tool& tool) {
  constexpr std::string_view kEnd = "</function>";
  if (!text.ends_with(kEnd)) return std::nullopt;
  text = ascii::trim(text.substr(0, text.size() - kEnd.size()));
  const ArgumentSchema schema(tool);
  const auto members = schema.members(schema.root());
  if (!members) return std::string(text);

  std::vector<std::string> pairs;
  for (; skip_prefix(text, "<parameter="); text = ascii::trim(text)) {
    const auto member = std::ranges::find(*members, take_until(text, ">\n").value_or(""), &ArgumentSchema::Member::key);
    const std::optional<std::string_view> value = take_until(text, "\n</parameter>");
    if (member == members->end() || !value) return std::nullopt;
    pairs.push_back(to_text(member->key) + ": " + xml_value_as_json(*value, schema.text(*member->schema)));
  }
  return text.empty() ? std::optional(fmt::format("{{{}}}", fmt::join(pairs, ", "))) : std::nullopt;
}

// The length of the JSON string that `text` starts with, or all of it if that has no end.
std::size_t json_string_size(std::string_view text) {
  std::size_t at = 1;
  while (at < text.size() && text[at] != '"') at += text[at] == '\\' ? 2 : 1;
  return std::min(at + 1, text.size());
}

std::optional<std::string> gemma_arguments(std::string_view text) {
  constexpr std::string_view kQuote(&kQuoteMark, 1);
  std::string json;
  while (!text.empty()) {
    if (skip_prefix(text, kQuote)) {
      const std::optional<std::string_view> quoted = take_until(text, kQuote);
      if (!quoted) return std::nullopt;
      json += to_text(*quoted);
      continue;
    }
    const std::size_t word = std::min(text.find_first_of("{}[],:\" \xFF"), text.size());
    const std::size_t size = text.front() == '"' ? json_string_size(text) : std::max<std::size_t>(word, 1);
    const bool is_key = word > 0 && text.substr(word).starts_with(':');
    json += is_key ? to_text(text.substr(0, size)) : std::string(text.substr(0, size));
    text.remove_prefix(size);
  }
  return json;
}

}  // namespace

std::optional<ToolCall> read_call(std::string_view text, CallNotation notation, std::span<const Tool> tools) {
  const bool is_xml = notation == CallNotation::xml;
  text = ascii::trim(text);
  if (!skip_prefix(text, is_xml ? "<function=" : "call:")) return std::nullopt;
  const std::size_t name_size = std::min(text.find(is_xml ? '>' : '{'), text.size());
  const auto tool = std::ranges::find(tools, text.substr(0, name_size), &Tool::name);
  if (tool == tools.end() || name_size == text.size()) return std::nullopt;
  const std::optional<std::string> arguments =
      is_xml ? xml_arguments(text.substr(name_size + 1), *tool) : gemma_arguments(text.substr(name_size));
  if (!arguments || !json_or_discarded(*arguments).is_object()) return std::nullopt;
  return ToolCall{.name = tool->name, .arguments = *arguments};
}

}  // namespace ommat
