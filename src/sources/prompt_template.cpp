#include "sources/prompt_template.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <optional>

#include "base/ascii.h"
#include "base/error.h"
#include "tables/table.h"

namespace ommat {
namespace {

bool is_placeholder_word(std::string_view text) {
  const auto is_letter = [](unsigned char c) {
    return c == '_' || c >= 0x80 || ((c | 0x20) >= 'a' && (c | 0x20) <= 'z');
  };
  const auto is_inner = [&](unsigned char c) { return is_letter(c) || (c >= '0' && c <= '9') || c == '-' || c == '.'; };
  return !text.empty() && is_letter(static_cast<unsigned char>(text.front())) && std::ranges::all_of(text, is_inner);
}

// The one field that a placeholder names, if any.
std::optional<std::string> field_named(std::string_view name, const std::vector<std::string>& field_names) {
  if (ascii::trim(name, " _-").empty()) return std::nullopt;
  const std::vector<std::size_t> found = matching_columns(field_names, name, NameMatch::close);
  if (found.empty() || (found.size() > 1 && field_names[found.front()] != name)) return std::nullopt;
  return field_names[found.front()];
}

}  // namespace

PromptTemplate::PromptTemplate(std::string_view text, const std::vector<std::string>& field_names) : texts_(1) {
  while (!text.empty()) {
    const std::size_t close = text.find('}');
    if (close == text.npos) break;
    const std::size_t open = text.rfind('{', close);
    const std::string_view name = open == text.npos ? "" : text.substr(open + 1, close - open - 1);
    const std::optional<std::string> field = field_named(name, field_names);
    std::size_t taken = close + 1;
    if (!field && !is_placeholder_word(name)) {
      texts_.back() += text.substr(0, taken);
    } else if (open > 0 && text[open - 1] == '{' && text.substr(taken).starts_with('}')) {
      texts_.back().append(text.substr(0, open)).append(name).append("}");
      ++taken;
    } else if (field) {
      texts_.back() += text.substr(0, open);
      fields_.push_back(*field);
      texts_.emplace_back();
    } else {
      const std::string known = fmt::format("only {{{}}}", fmt::join(field_names, "}, {"));
      throw bad_input("the prompt has {{{0}}}, but the source fills {1}; write {{{{{0}}}}} to keep the braces as text",
                      name, field_names.empty() ? "no placeholders" : known);
    }
    text.remove_prefix(taken);
  }
  texts_.back() += text;
}

std::string PromptTemplate::fill(const ItemFields& values) const {
  std::string prompt = texts_.front();
  for (std::size_t i = 0; i < fields_.size(); ++i) {
    if (const auto value = values.find(fields_[i]); value != values.end()) prompt += value->second;
    prompt += texts_[i + 1];
  }
  return prompt;
}

}  // namespace ommat
