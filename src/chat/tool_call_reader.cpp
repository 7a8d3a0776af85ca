#include "chat/tool_call_reader.h"

#include <fmt/format.h>
#include <algorithm>
#include <utility>

#include "base/json.h"
#include "chat/tool_prompt.h"

namespace ommat {
namespace {

bool is_whitespace(char c) { return c == ' ' || c == '\n' || c == '\r' || c == '\t'; }

bool may_stand_outside_strings(char c) {
  return is_whitespace(c) || std::string_view("{}[]:,\"+-.0123456789Etruefalsn").find(c) != std::string_view::npos;
}

}  // namespace

std::vector<const Tool*> callable_tools(const ToolUse& use) {
  std::vector<const Tool*> tools;
  if (use.choice == ToolUse::Choice::none) return tools;
  for (const Tool& tool : use.tools) {
    if (use.choice != ToolUse::Choice::named || tool.name == use.name) tools.push_back(&tool);
  }
  return tools;
}

ToolCallReader::ToolCallReader(CallSyntax syntax, const ToolUse& use)
    : syntax_(std::move(syntax)), parallel_(use.parallel) {
  for (const Tool* tool : callable_tools(use)) {
    tools_.push_back(*tool);
    heads_.push_back(fmt::format(R"({}{{"name":"{}")", syntax_.array ? "[" : "", tool->name));
  }
  // A model that is told to answer with a list says in this way that no tool fits.
  if (syntax_.array && !syntax_.is_bare()) heads_.emplace_back("[]");
}

ToolCallReader::Piece ToolCallReader::push(std::string_view text, bool is_special_token) {
  if (tools_.empty()) return {.text = std::string(is_special_token ? "" : text)};
  if (is_special_token) {
    read_special(text);
  } else {
    for (const char c : text) read(c);
  }
  return std::exchange(ready_, {});
}

ToolCallReader::Piece ToolCallReader::finish() {
  // Whole JSON is a call even if the answer ends before the closing tag.
  if (state_ == State::closing) end_candidate();
  if (state_ == State::other_notation) end_other_notation(0);
  give_up();
  if (called_ == 0) ready_.text += whitespace_;
  whitespace_.clear();
  return std::exchange(ready_, {});
}

void ToolCallReader::read(char c) {
  if (state_ == State::other_notation) {
    held_ += c;
    candidate_.body += c;
    // A value may hold the closing tag, and then the call goes on.
    const std::string& close = syntax_.close.text;
    if (candidate_.body.ends_with(close) && !syntax_.close.special) end_other_notation(close.size());
    return;
  }
  if (state_ != State::text) {
    if (state_ == State::json ? read_json(c) : read_closing(c)) return;
    give_up();
  }
  read_text(c);
}

void ToolCallReader::read_special(std::string_view spelling) {
  if (state_ == State::closing && syntax_.close.special && spelling == syntax_.close.text) {
    end_candidate();
  } else if (state_ == State::other_notation && spelling == syntax_.close.text) {
    if (!end_other_notation(0)) give_up();
  } else if (state_ == State::other_notation && spelling == syntax_.quote.text) {
    candidate_.body += kQuoteMark;
  } else if (syntax_.open.special && spelling == syntax_.open.text) {
    give_up();
    open_call();
  }
}

void ToolCallReader::open_call() {
  state_ = syntax_.notation == CallNotation::json ? State::json : State::other_notation;
}

bool ToolCallReader::end_other_notation(std::size_t tag_bytes) {
  const std::string_view body = candidate_.body;
  std::optional<ToolCall> call = read_call(body.substr(0, body.size() - tag_bytes), syntax_.notation, tools_);
  if (!call || (!parallel_ && called_ > 0)) return false;
  call->id = new_call_id();
  add_calls({*call});
  give_up();
  return true;
}

void ToolCallReader::read_text(char c) {
  if (syntax_.is_bare() && !amid_text_ && c == (syntax_.array ? '[' : '{')) {
    state_ = State::json;
    read_json(c);
    return;
  }
  held_ += c;
  const std::string_view tag = syntax_.open.special ? std::string_view() : syntax_.open.text;
  while (!tag.starts_with(held_)) {
    say(std::string_view(held_).substr(0, 1));
    held_.erase(0, 1);
  }
  if (!tag.empty() && held_ == tag) open_call();
}

bool ToolCallReader::read_json(char c) {
  Candidate& at = candidate_;
  if (at.quoted ? static_cast<unsigned char>(c) < ' ' : !may_stand_outside_strings(c)) return false;
  if (!at.named && (at.quoted || !is_whitespace(c)) && !extend_head(c)) return false;
  held_ += c;
  at.body += c;

  const int call_depth = syntax_.array ? 2 : 1;
  if (!at.quoted && (c == '{' || c == '[') && at.depth++ == call_depth) at.arguments.emplace_back();
  if (at.depth > call_depth) at.arguments.back() += c;

  if (at.quoted) {
    at.quoted = at.escaped || c != '"';
    at.escaped = !at.escaped && c == '\\';
  } else if (c == '"') {
    at.quoted = true;
  } else if ((c == '}' || c == ']') && --at.depth == 0) {
    state_ = State::closing;
    if (syntax_.close.text.empty()) end_candidate();
  }
  return true;
}

bool ToolCallReader::extend_head(char c) {
  const std::string& head = candidate_.head += c;
  candidate_.named = std::ranges::count(heads_, head) != 0;
  return std::ranges::any_of(heads_, [&](const std::string& known) { return known.starts_with(head); });
}

bool ToolCallReader::read_closing(char c) {
  std::size_t& closed = candidate_.closed;
  if (closed != 0 || !is_whitespace(c)) {
    if (syntax_.close.special || c != syntax_.close.text[closed]) return false;
    ++closed;
  }
  held_ += c;
  if (closed == syntax_.close.text.size()) end_candidate();
  return true;
}

std::optional<std::vector<ToolCall>> ToolCallReader::parse_candidate() const {
  Json list = json_or_discarded(syntax_.array ? candidate_.body : "[" + candidate_.body + "]");
  if (list.is_discarded()) return std::nullopt;
  if (list.size() != candidate_.arguments.size() || (!parallel_ && called_ + list.size() > 1)) return std::nullopt;
  std::vector<ToolCall> calls;
  for (Json& call : list) {
    if (!call.is_object() || call.size() != 2 || !call[syntax_.arguments_key].is_object()) return std::nullopt;
    if (!call["name"].is_string()) return std::nullopt;
    std::string name = call["name"];
    if (std::ranges::count(tools_, name, &Tool::name) == 0) return std::nullopt;
    calls.push_back({.id = new_call_id(), .name = std::move(name), .arguments = candidate_.arguments[calls.size()]});
  }
  return calls;
}

void ToolCallReader::end_candidate() {
  if (const auto calls = parse_candidate()) add_calls(*calls);
  give_up();
}

void ToolCallReader::add_calls(const std::vector<ToolCall>& calls) {
  ready_.calls.insert(ready_.calls.end(), calls.begin(), calls.end());
  called_ += calls.size();
  amid_text_ = false;
  whitespace_.clear();
  held_.clear();
}

// Whatever is held becomes text.
void ToolCallReader::give_up() {
  say(held_);
  held_.clear();
  candidate_ = {};
  state_ = State::text;
}

void ToolCallReader::say(std::string_view text) {
  if (!amid_text_ && std::ranges::all_of(text, is_whitespace)) {
    whitespace_ += text;
    return;
  }
  amid_text_ = true;
  ready_.text += std::exchange(whitespace_, {});
  ready_.text += text;
}

}  // namespace ommat
