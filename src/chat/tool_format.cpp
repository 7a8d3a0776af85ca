#include "chat/tool_format.h"

#include <algorithm>
#include <array>

#include "base/ascii.h"
#include "base/json.h"
#include "chat/probe.h"
#include "chat/tool_prompt.h"

namespace ommat {
namespace {

using ascii::trim;

constexpr std::size_t kNowhere = std::string_view::npos;
constexpr const char* kProbeTool = "probe_tool";
constexpr const char* kProbeAnswer = "Probe answer";
constexpr const char* kProbeArguments = R"({"probe_key": "probe_value"})";

// One conversation with one tool, rendered three ways.
struct Probe {
  std::string asked;
  std::string answered;
  std::string called;
};

std::optional<Probe> probe_tools(const ChatTemplate& chat_template, const Tokenizer& tokenizer, Json variables,
                                 bool as_parts) {
  const Tool tool{
      .name = kProbeTool, .description = "Probes.", .parameters = R"({"type": "object", "required": ["probe_key"],
                                    "properties": {"probe_key": {"type": "string", "description": "A key."}}})"};
  variables["tools"] = tools_for_template({tool}, tokenizer);
  const Json question = probe_message("user", "Probe question", as_parts);
  Json call = probe_message("assistant", "", as_parts);
  call["tool_calls"] = tool_calls_for_template({{"call_0", kProbeTool, kProbeArguments}}, tokenizer);

  variables["add_generation_prompt"] = true;
  Probe probe{.asked = render_probe(chat_template, variables, {question})};
  variables["add_generation_prompt"] = false;
  probe.answered =
      render_probe(chat_template, variables, {question, probe_message("assistant", kProbeAnswer, as_parts)});
  probe.called = render_probe(chat_template, variables, {question, call});
  // A template that wants a string may print a list of parts as it is.
  const bool printed_parts = as_parts && probe.answered.find(fmt::format("{}'", kProbeAnswer)) != kNowhere;
  if (probe.answered.find(kProbeAnswer) == kNowhere || printed_parts || probe.called.empty()) return std::nullopt;
  return probe;
}

// From what the template writes for a call, in the place where it would write an answer.
std::optional<CallSyntax> syntax_written(const Probe& probe) {
  const std::string_view answered = probe.answered;
  const std::size_t answer_at = answered.find(kProbeAnswer);
  const std::string_view before = trim(answered.substr(0, answer_at));
  const std::string_view after = trim(answered.substr(answer_at + std::string_view(kProbeAnswer).size()));
  std::string_view call = trim(probe.called);
  if (!call.starts_with(before)) return std::nullopt;
  call.remove_prefix(before.size());
  if (!call.ends_with(after)) return std::nullopt;
  call.remove_suffix(after.size());

  const std::size_t first = call.find('{');
  const std::size_t last = call.rfind('}');
  if (first == kNowhere || last == kNowhere || last < first) return std::nullopt;
  const Json written = json_or_discarded(call.substr(first, last + 1 - first));
  std::string_view open = trim(call.substr(0, first));
  std::string_view close = trim(call.substr(last + 1));
  const bool array = open.ends_with('[') && close.starts_with(']');
  if (array) {
    open = trim(open.substr(0, open.size() - 1));
    close = trim(close.substr(1));
  }
  for (const char* key : {"arguments", "parameters"}) {
    if (written == Json{{"name", kProbeTool}, {key, from_text(kProbeArguments)}}) {
      return CallSyntax{{std::string(open)}, {std::string(close)}, array, key};
    }
  }
  return std::nullopt;
}

// From what the template writes for a call in a notation other than JSON, between the tags nearest to it.
std::optional<CallSyntax> other_notation_written(std::string_view called) {
  struct Written {
    CallNotation notation;
    std::string_view call;
    std::string_view quote;
  };
  constexpr std::array<Written, 2> kKnown = {{
      {CallNotation::xml, "<function=probe_tool>\n<parameter=probe_key>\nprobe_value\n</parameter>\n</function>"},
      {CallNotation::gemma, R"(call:probe_tool{probe_key:<|"|>probe_value<|"|>})", R"(<|"|>)"},
  }};
  for (const auto& [notation, call, quote] : kKnown) {
    const std::size_t at = called.find(call);
    if (at == kNowhere) continue;
    const std::string_view before = trim(called.substr(0, at));
    const std::string_view after = trim(called.substr(at + call.size()));
    const std::size_t open = before.rfind('<');
    const std::size_t close = after.find('>');
    if (!before.ends_with('>') || !after.starts_with('<') || open == kNowhere || close == kNowhere) continue;
    return CallSyntax{.open = {std::string(before.substr(open))},
                      .close = {std::string(after.substr(0, close + 1))},
                      .notation = notation,
                      .quote = {std::string(quote)}};
  }
  return std::nullopt;
}

// From an example in the template's instructions: <tag>, {"name": ..., "arguments": ...} or a list of them, </tag>.
std::optional<CallSyntax> syntax_described(std::string_view prompt) {
  constexpr std::string_view kStart = R"({"name":)";
  for (std::size_t at = 0; (at = prompt.find(kStart, at)) != kNowhere; ++at) {
    std::string_view before = trim(prompt.substr(0, at));
    const bool array = before.ends_with('[');
    if (array) before = trim(before.substr(0, before.size() - 1));
    if (!before.ends_with('>') || before.rfind('<') == kNowhere) continue;
    const std::string open(before.substr(before.rfind('<')));
    const std::string close = "</" + open.substr(1);
    const std::size_t end = prompt.find(close, at);
    if (end != kNowhere && prompt.substr(at, end - at).find(R"("arguments":)") != kNowhere) {
      return CallSyntax{{open}, {close}, array};
    }
  }
  return std::nullopt;
}

// Says whether the tag is one that we can read: a single special token, or plain ASCII.
bool resolve(CallSyntax::Tag& tag, const Tokenizer& tokenizer) {
  const std::vector<TokenId> tokens = tokenizer.encode(tag.text);
  if (std::ranges::none_of(tokens, [&](TokenId token) { return tokenizer.is_special(token); })) {
    return std::ranges::all_of(tag.text, [](unsigned char c) { return c < 0x7F; });
  }
  tag.special = tokenizer.find(tag.text);
  return tag.special.has_value();
}

}  // namespace

std::optional<ToolFormat> ToolFormat::of(const ChatTemplate& chat_template, const Tokenizer& tokenizer,
                                         const std::map<std::string, std::string>& special_tokens) {
  for (const bool as_parts : {false, true}) {
    const std::optional<Probe> probe = probe_tools(chat_template, tokenizer, special_tokens, as_parts);
    if (!probe || probe->asked.find(kProbeTool) == kNowhere) continue;
    const bool writes_calls = probe->called.find("probe_value") != kNowhere;
    std::optional<CallSyntax> syntax = writes_calls ? syntax_written(*probe) : syntax_described(probe->asked);
    if (!syntax) syntax = other_notation_written(probe->called);
    if (!syntax || !resolve(syntax->open, tokenizer) || !resolve(syntax->close, tokenizer)) continue;
    if (syntax->notation != CallNotation::gemma || (resolve(syntax->quote, tokenizer) && syntax->quote.special)) {
      return ToolFormat(std::move(*syntax), writes_calls);
    }
  }
  return std::nullopt;
}

std::string ToolFormat::calls_as_content(const Json& calls) const {
  if (template_writes_calls_ || calls.empty()) return "";
  const std::string separator = syntax_.array ? ", " : fmt::format("\n{}\n{}\n", syntax_.close.text, syntax_.open.text);
  std::string list;
  for (const Json& call : calls) {
    const Json& function = call.at("function");
    list += fmt::format(R"({}{{"name": {}, "{}": {}}})", list.empty() ? "" : separator, to_text(function.at("name")),
                        syntax_.arguments_key, to_text(function.at("arguments")));
  }
  return syntax_.open.text + (syntax_.array ? "[" + list + "]" : "\n" + list + "\n") + syntax_.close.text;
}

}  // namespace ommat
