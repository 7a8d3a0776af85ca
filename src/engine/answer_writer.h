#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "admission/prompt.h"
#include "base/events.h"
#include "base/request.h"
#include "base/utf8.h"
#include "chat/chat_format.h"
#include "engine/reasoning_writer.h"
#include "engine/stop_strings.h"
#include "policy/loop_detector.h"
#include "policy/sampler.h"

namespace ommat {

// Turns one choice's logits into its tokens and its events.
class AnswerWriter {
 public:
  struct Step {
    TokenId token = 0;
    std::vector<Event> events;  // a ChoiceEnded or an Error comes last

    [[nodiscard]] bool is_last() const { return !events.empty() && std::holds_alternative<ChoiceEnded>(events.back()); }
  };

  AnswerWriter(const Request& request, std::size_t choice, const Prompt& prompt, const ChatFormat& format);

  // Changes `logits`.
  Step write(std::span<float> logits);

  // The tokens that its constraint expects next.
  [[nodiscard]] std::vector<TokenId> forced() {
    return constraint_ && !is_reasoning() ? constraint_->forced() : std::vector<TokenId>();
  }

  [[nodiscard]] std::size_t tokens_written() const { return reasoning_tokens() + written_; }
  [[nodiscard]] std::size_t reasoning_tokens() const { return reasoning_ ? reasoning_->tokens_written() : 0; }
  // Whether the next token may still come before the answer.
  [[nodiscard]] bool is_reasoning() const { return reasoning_ && !reasoning_->is_over(); }

 private:
  using Piece = ToolCallReader::Piece;

  TokenId choose(std::span<float> logits);
  [[nodiscard]] TokenScores score(TokenId chosen, std::span<const float> logits) const;
  void read_token(TokenId token, Piece& out);
  void read_text(std::string_view text, bool is_special_token, Piece& out);
  void read_rest(Piece& out);

  const ChatFormat& format_;
  std::size_t choice_;
  Sampler sampler_;
  std::unique_ptr<Constraint> constraint_;
  std::optional<int> top_logprobs_;
  bool ignore_eos_;
  std::size_t max_tokens_;
  std::size_t written_ = 0;
  bool has_called_ = false;
  bool keeps_special_tokens_;
  std::optional<LoopDetector> loops_;
  std::optional<ReasoningWriter> reasoning_;

  // A token's bytes pass through these in order.
  Utf8Stream utf8_;
  StopStrings stops_;
  std::optional<ToolCallReader> tools_;
};

}  // namespace ommat
