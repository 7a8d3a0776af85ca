#pragma once

#include <deque>
#include <optional>
#include <span>
#include <string>

#include "admission/prompt.h"
#include "base/utf8.h"
#include "chat/chat_format.h"
#include "engine/stop_strings.h"
#include "policy/sampler.h"

namespace ommat {

// Writes what a thinking model has before its answer. Reasoning that reaches its cap, or that the model would end the
// turn in, is closed for it, so an answer always follows.
class ReasoningWriter {
 public:
  struct Step {
    TokenId token = 0;
    std::string text;  // valid UTF-8, without the tags and the whitespace beside them
  };

  // For a `format` that thinks, whether or not this prompt lets it.
  ReasoningWriter(const ChatFormat& format, const Prompt& prompt);

  // Gives nothing once the next token is the answer's. It then takes the tags out of `logits`, so that no reasoning can
  // start, or turn out to have been, inside the answer.
  std::optional<Step> write(std::span<float> logits, Sampler& sampler);

  [[nodiscard]] bool is_over() const { return phase_ == Phase::answer && forced_.empty(); }
  [[nodiscard]] std::size_t tokens_written() const { return written_; }

 private:
  enum class Phase { may_open, reasoning, answer };

  void open_if_likeliest(std::span<const float> logits);
  std::optional<TokenId> draw(std::span<float> logits, Sampler& sampler, std::string& text);
  void force(std::span<const TokenId> tokens) { forced_.assign(tokens.begin(), tokens.end()); }
  std::string trimmed(const std::string& text);

  const ChatFormat& format_;
  const ThinkingFormat& thinking_;
  std::optional<TokenId> open_token_ = thinking_.open_token();
  std::optional<TokenId> close_token_ = thinking_.close_token();
  Phase phase_ = Phase::answer;
  std::size_t draws_left_ = 0;
  std::size_t written_ = 0;
  std::deque<TokenId> forced_;

  Utf8Stream utf8_;
  StopStrings close_;
  std::optional<std::string> whitespace_;  // held back, from the first word on
};

}  // namespace ommat
