#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "base/events.h"
#include "base/request.h"
#include "base/utf8.h"
#include "models/chat_format.h"
#include "policy/sampler.h"

namespace ommat {

// Turns one sequence's logits into its tokens, their text and their scores.
class AnswerWriter {
 public:
  struct Step {
    TokenId token = 0;
    std::optional<Delta> delta;
    std::optional<FinishReason> finish;
  };

  AnswerWriter(const Request& request, std::size_t max_tokens, const ChatFormat& format);

  // Changes `logits`.
  Step write(std::span<float> logits);

  [[nodiscard]] std::size_t tokens_written() const { return written_; }

 private:
  TokenId choose(std::span<float> logits);
  [[nodiscard]] TokenScores score(TokenId chosen, std::span<const float> logits) const;
  std::string text_of(TokenId token);

  const ChatFormat& format_;
  Sampler sampler_;
  std::shared_ptr<Constraint> constraint_;
  std::optional<int> top_logprobs_;
  bool ignore_eos_;
  std::size_t max_tokens_;
  std::size_t written_ = 0;
  Utf8Stream utf8_;
};

}  // namespace ommat
