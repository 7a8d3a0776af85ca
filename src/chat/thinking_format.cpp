#include "chat/thinking_format.h"

#include <fmt/format.h>
#include <algorithm>
#include <array>

#include "base/ascii.h"
#include "chat/probe.h"

namespace ommat {
namespace {

constexpr std::array<ThinkingFormat::Tags, 2> kKnownThinkingTags = {{
    {.open = "<think>", .header = "\n", .trailer = "\n", .close = "</think>", .gap = "\n\n"},  // Qwen
    {.open = "<|channel>", .header = "thought\n", .close = "<channel|>"},                      // Gemma 4
}};

std::string opening_text(const ThinkingFormat::Tags& tags) { return fmt::format("{}{}", tags.open, tags.header); }

std::string closing_text(const ThinkingFormat::Tags& tags) {
  return fmt::format("{}{}{}", tags.trailer, tags.close, tags.gap);
}

bool ends_open(std::string_view prompt, const ThinkingFormat::Tags& tags) {
  const std::string opening = opening_text(tags);
  return ascii::trim(prompt).ends_with(ascii::trim(opening));
}

std::string render_question(const ChatTemplate& chat_template, Json variables, bool thinks) {
  variables["add_generation_prompt"] = true;
  variables["enable_thinking"] = thinks;
  const std::string prompt = render_probe(chat_template, variables, {probe_message("user", "Probe", false)});
  return prompt.empty() ? render_probe(chat_template, variables, {probe_message("user", "Probe", true)}) : prompt;
}

}  // namespace

std::size_t max_thinking_tokens(const Thinking& thinking) {
  const std::string& effort = thinking.effort;
  if (thinking.max_tokens) return *thinking.max_tokens;
  if (effort == "minimal") return kDefaultMaxThinkingTokens / 8;
  if (effort == "low") return kDefaultMaxThinkingTokens / 4;
  return effort.empty() || effort == "medium" ? kDefaultMaxThinkingTokens : 4 * kDefaultMaxThinkingTokens;
}

ThinkingFormat::ThinkingFormat(const Tags& tags, bool has_switch, const Tokenizer& tokenizer)
    : tags_(tags),
      has_switch_(has_switch),
      tokenizer_(&tokenizer),
      opening_(tokenizer.encode(opening_text(tags))),
      closing_(tokenizer.encode(closing_text(tags))),
      gap_(tokenizer.encode(tags.gap)) {}

std::optional<ThinkingFormat> ThinkingFormat::of(const ChatTemplate& chat_template, const Tokenizer& tokenizer,
                                                 const std::map<std::string, std::string>& special_tokens) {
  const std::string on = render_question(chat_template, special_tokens, true);
  const std::string off = render_question(chat_template, special_tokens, false);
  for (const Tags& tags : kKnownThinkingTags) {
    if (ends_open(on, tags)) return ThinkingFormat(tags, !ends_open(off, tags), tokenizer);
  }
  for (const Tags& tags : kKnownThinkingTags) {
    const bool knows_tags = tokenizer.find(tags.open) || off.find(tags.close) != std::string::npos;
    if (on != off && knows_tags) return ThinkingFormat(tags, /*has_switch=*/true, tokenizer);
  }
  return std::nullopt;
}

std::string ThinkingFormat::prompt_suffix(std::string_view prompt, const Request& request) const {
  if (ends_open(prompt, tags_)) return is_on(request) ? "" : closing_text(tags_);
  // Choices are scored where the answer starts, so that place must be known beforehand.
  return is_on(request) && (!request.answer_choices.empty() || !open_token()) ? opening_text(tags_) : "";
}

bool ThinkingFormat::ends_inside_reasoning(std::span<const TokenId> prompt) const {
  constexpr std::size_t kEnoughTokens = 32;
  std::string end;
  for (const TokenId token : prompt.last(std::min(prompt.size(), kEnoughTokens))) end += tokenizer_->bytes(token);
  return ends_open(end, tags_);
}

}  // namespace ommat
