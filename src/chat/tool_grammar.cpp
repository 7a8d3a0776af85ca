// The Lark grammar of an answer that may call tools. llguidance's lexer is greedy and never goes back, so where two
// branches start alike, they must be cut into the same lexemes, or else each be a single one.

#include <fmt/ranges.h>

#include "base/error.h"
#include "base/json.h"
#include "chat/plain_tools.h"
#include "chat/tool_format.h"
#include "chat/tool_prompt.h"
#include "text/schema.h"

namespace ommat {
namespace {

std::string lark_of(const CallSyntax::Tag& tag) {
  return tag.special ? fmt::format("<[{}]>", *tag.special) : to_text(tag.text);
}

// All of a call before its arguments, in the lexemes of a JSON answer.
std::string head_of(const Tool& tool, const CallSyntax& syntax) {
  return fmt::format(R"("{{" "\"name\"" /: ?/ "\"{}\"" /, ?/ "\"{}\"" /: ?/)", tool.name, syntax.arguments_key);
}

// Defines `body`, which is all that follows an opening tag, and for calls in JSON `arguments_N` for each tool.
std::string body_rules(const std::vector<const Tool*>& tools, const CallSyntax& syntax, const ToolUse& use) {
  std::string rules = "GAP: /[ \\n]/\n";
  std::vector<std::string> calls;
  for (const Tool* tool : tools) {
    if (syntax.notation != CallNotation::json) {
      calls.push_back(fmt::format("call_{}", calls.size()));
      rules += call_rules(calls.back(), *tool, syntax.notation, syntax.quote.special.value_or(0));
      continue;
    }
    rules +=
        fmt::format("arguments_{}: {}\n", calls.size(),
                    schema_to_lark(arguments_schema(*tool), fmt::format("the parameters of tool '{}'", tool->name)));
    calls.push_back(fmt::format(R"({} arguments_{} "}}")", head_of(*tool, syntax), calls.size()));
  }
  rules += fmt::format("call: {}\n", fmt::join(calls, " | "));
  const bool several = use.parallel && use.choice != ToolUse::Choice::named;
  rules += fmt::format("more: {}\n", syntax.array && several ? R"(("," GAP? call)*)" : R"("")");
  rules += fmt::format("end: {} {}\n", syntax.array ? R"(more GAP? "]")" : "",
                       syntax.close.text.empty() ? R"("")" : "GAP? " + lark_of(syntax.close));
  rules += fmt::format("body: {} call end\n", syntax.array ? R"("[" GAP?)" : "");
  return rules;
}

// Free text is whatever does not start as a call of a known tool does.
std::string text_or_bare_call(const std::vector<const Tool*>& tools, const CallSyntax& syntax) {
  std::string rules;
  std::vector<std::string> names;
  std::string start = "start: TEXT?";
  for (const Tool* tool : tools) {
    rules += fmt::format("HEAD_{}: \" \"? {} {}\n", names.size(), syntax.array ? R"("[")" : "", head_of(*tool, syntax));
    start += fmt::format(R"( | HEAD_{0} arguments_{0} "}}" end)", names.size());
    names.push_back(tool->name);
  }
  rules += fmt::format(R"re(TEXT: /(?s:.+)/ & ~/[ \t\r\n]*{}\{{[ \t\r\n]*"name"[ \t\r\n]*:[ \t\r\n]*"({})"(?s:.*)/)re",
                       syntax.array ? R"(\[[ \t\r\n]*)" : "", fmt::join(names, "|"));
  return start + "\n" + rules + "\n";
}

}  // namespace

std::optional<std::string> ToolFormat::grammar(const ToolUse& use, const std::optional<std::string>& schema) const {
  check_tools(use.tools);
  const std::vector<const Tool*> tools = callable_tools(use);
  const bool forced = must_call(use);
  if (forced && tools.empty()) {
    throw bad_input("tool_choice asks for {}, but no such tool is given; add it to tools",
                    use.choice == ToolUse::Choice::named ? fmt::format("{:.80}", to_text(use.name)) : "a tool call");
  }
  constexpr std::string_view kName = "the JSON schema";
  std::string rules = schema ? fmt::format("answer: {}\n", schema_to_lark(parse_schema(*schema, kName), kName)) : "";
  if (tools.empty()) return schema ? std::optional(rules + "start: \" \"? answer\n") : std::nullopt;

  rules += body_rules(tools, syntax_, use);
  const bool free_text = !forced && !schema;
  if (syntax_.is_bare()) {
    if (free_text) return rules + text_or_bare_call(tools, syntax_);
    return rules + fmt::format("start: \" \"? {}\n", forced ? "body" : "(answer | body)");
  }

  const std::string open = lark_of(syntax_.open);
  const bool repeats = use.parallel && use.choice != ToolUse::Choice::named && !syntax_.array;
  rules += fmt::format("calls: GAP? body {}\n", repeats ? fmt::format("(GAP? {} GAP? body)*", open) : "");
  if (!free_text) return rules + fmt::format("start: \" \"? ({}{} calls)\n", forced ? "" : "answer | ", open);

  rules += "TEXT: /(?s:.+)/\n";
  rules += fmt::format("opening{}: TEXT? {}\n", syntax_.open.special ? "" : "[lazy]", open);
  // An empty list says that no tool fits.
  const std::string no_call = syntax_.array ? fmt::format(R"( | opening GAP? "[" "]" {})", lark_of(syntax_.close)) : "";
  return rules + fmt::format("start: TEXT? | opening calls{}\n", no_call);
}

}  // namespace ommat
