#include "engine/reasoning_writer.h"

#include <algorithm>
#include <limits>
#include <utility>

namespace ommat {

ReasoningWriter::ReasoningWriter(const ChatFormat& format, const Prompt& prompt)
    : format_(format), thinking_(format.thinking().value()), close_({std::string(thinking_.close_text())}) {
  if (prompt.max_reasoning_tokens == 0) return;
  phase_ = thinking_.ends_inside_reasoning(prompt.tokens) ? Phase::reasoning : Phase::may_open;
  draws_left_ = prompt.max_reasoning_tokens - thinking_.tag_tokens();
}

std::optional<ReasoningWriter::Step> ReasoningWriter::write(std::span<float> logits, Sampler& sampler) {
  if (phase_ == Phase::may_open) open_if_likeliest(logits);
  if (is_over()) {
    for (const std::optional<TokenId> tag : {open_token_, close_token_}) {
      if (tag && *tag < std::ssize(logits)) logits[*tag] = -std::numeric_limits<float>::infinity();
    }
    return std::nullopt;
  }
  ++written_;
  std::string text;
  std::optional<TokenId> token = forced_.empty() ? draw(logits, sampler, text) : std::nullopt;
  if (!token) {
    token = forced_.front();
    forced_.pop_front();
  }
  return Step{*token, trimmed(text)};
}

// A model may answer at once, though it is free to think.
void ReasoningWriter::open_if_likeliest(std::span<const float> logits) {
  const bool opens = std::ranges::max_element(logits) - logits.begin() == open_token_;
  phase_ = opens ? Phase::reasoning : Phase::answer;
  if (opens) force(thinking_.opening());
}

// Gives no token if the reasoning has to be closed instead.
std::optional<TokenId> ReasoningWriter::draw(std::span<float> logits, Sampler& sampler, std::string& text) {
  const std::optional<TokenId> token = draws_left_ > 0 ? std::optional(sampler.sample(logits)) : std::nullopt;
  if (!token || format_.ends_answer(*token)) {
    text = close_.push(utf8_.finish());
    text += close_.flush();
    phase_ = Phase::answer;
    force(thinking_.closing());
    return std::nullopt;
  }
  --draws_left_;
  const Tokenizer& tokenizer = format_.tokenizer();
  if (token == close_token_ || !tokenizer.is_special(*token)) text = close_.push(utf8_.push(tokenizer.bytes(*token)));
  if (close_.stopped()) {
    phase_ = Phase::answer;
    force(thinking_.gap());
  }
  return token;
}

std::string ReasoningWriter::trimmed(const std::string& text) {
  constexpr const char* kWhitespace = " \t\r\n";
  const std::size_t end = text.find_last_not_of(kWhitespace) + 1;
  if (end == 0) {
    if (whitespace_) *whitespace_ += text;
    return "";
  }
  const std::size_t start = whitespace_ ? 0 : text.find_first_not_of(kWhitespace);
  return std::exchange(whitespace_, text.substr(end)).value_or("") + text.substr(start, end - start);
}

}  // namespace ommat
