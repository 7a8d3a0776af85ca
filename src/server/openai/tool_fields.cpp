#include "server/openai/tool_fields.h"

#include <fmt/format.h>
#include <algorithm>
#include <cctype>
#include <string>
#include <utility>

namespace ommat::openai {
namespace {

void require_function(const Field& type) {
  if (type.text() == "function") return;
  throw type.unsupported(fmt::format("{} is not supported; use \"function\"", shown(type.text())));
}

bool lists_tool(const ToolUse& use, const std::string& name) {
  return std::ranges::count(use.tools, name, &Tool::name) > 0;
}

}  // namespace

ToolUse read_tool_use(Object& body, Dialect dialect) {
  ToolUse use;
  for (const Field& item : body["tools"].items(kMaxTools)) {
    Object entry(item);
    require_function(entry["type"]);
    entry.ignore({"cache_control"});
    const auto read = [](Object& function) { return read_function(function, "parameters"); };
    add_tool(use, read_details(entry, "function", dialect, read), item);
  }
  use.parallel = body["parallel_tool_calls"].flag_or(true);

  const Field choice = body["tool_choice"];
  if (choice && !choice.is_text()) {
    Object named(choice);
    require_function(named["type"]);
    use.choice = ToolUse::Choice::named;
    use.name = read_details(named, "function", dialect, [](Object& function) { return function["name"].text(); });
  } else {
    const std::string mode = choice.one_of({"auto", "none", "required"}, "auto");
    if (mode == "none") use.choice = ToolUse::Choice::none;
    if (mode == "required") use.choice = ToolUse::Choice::required;
  }
  check_tool_choice(use, choice);
  return use;
}

Tool read_function(Object& function, std::string_view schema_member) {
  const Field name = function["name"];
  const auto is_plain = [](unsigned char c) { return c < 128 && (std::isalnum(c) != 0 || c == '_' || c == '-'); };
  if (name.text(kMaxToolNameBytes).empty() || !std::ranges::all_of(name.text(), is_plain)) {
    throw name.invalid(fmt::format("must be letters, digits, '_' and '-', but is {}", shown(name.text())));
  }
  function["defer_loading"].refuse_unless({"false"});
  function["async"].refuse_unless({"false"});
  function.ignore({"output_schema"});
  const Field parameters = function[schema_member];
  return {.name = name.text(),
          .description = function["description"].text_or(""),
          .parameters = parameters ? parameters.object_json() : R"({"type":"object","properties":{}})",
          .strict = function["strict"].flag_or(false)};
}

void add_tool(ToolUse& use, Tool tool, const Field& item) {
  if (lists_tool(use, tool.name)) throw item.invalid(fmt::format("repeats the name {}; rename it", shown(tool.name)));
  use.tools.push_back(std::move(tool));
}

void check_tool_choice(const ToolUse& use, const Field& choice) {
  if (use.choice == ToolUse::Choice::named && !lists_tool(use, use.name)) {
    throw choice.invalid(fmt::format("names {}, which is not in `tools`", shown(use.name)));
  }
  if (use.choice == ToolUse::Choice::required && use.tools.empty()) {
    throw choice.invalid("requires a call, but `tools` lists none");
  }
}

}  // namespace ommat::openai
