#include "engine/answer_writer.h"

namespace ommat {

AnswerWriter::AnswerWriter(const Request& request, std::size_t max_tokens, const ChatFormat& format)
    : format_(format),
      sampler_(request.sampling),
      constraint_(request.constraint),
      top_logprobs_(request.top_logprobs),
      ignore_eos_(request.ignore_eos),
      max_tokens_(max_tokens) {}

AnswerWriter::Step AnswerWriter::write(std::span<float> logits) {
  std::vector<float> original;
  if (top_logprobs_) original.assign(logits.begin(), logits.end());
  Step step{.token = choose(logits)};
  ++written_;

  if (!ignore_eos_ && format_.ends_answer(step.token)) {
    step.finish = FinishReason::stop;
    if (std::string rest = utf8_.finish(); !rest.empty()) step.delta = {.text = std::move(rest)};
    return step;
  }
  step.delta = {.text = text_of(step.token)};
  if (top_logprobs_) step.delta->scores = score(step.token, original);
  if (written_ == max_tokens_) {
    step.finish = FinishReason::length;
    step.delta->text += utf8_.finish();
  }
  return step;
}

TokenId AnswerWriter::choose(std::span<float> logits) {
  if (constraint_) constraint_->mask(logits);
  const TokenId token = sampler_.sample(logits);
  if (constraint_) constraint_->accept(token);
  return token;
}

TokenScores AnswerWriter::score(TokenId chosen, std::span<const float> logits) const {
  const double total = log_sum_exp(logits);
  const auto scored = [&](TokenId token) {
    return ScoredToken{token, std::string(format_.tokenizer().bytes(token)), static_cast<float>(logits[token] - total)};
  };
  TokenScores scores{.chosen = scored(chosen)};
  for (const TokenId token : top_tokens(logits, static_cast<std::size_t>(*top_logprobs_))) {
    scores.top.push_back(scored(token));
  }
  return scores;
}

std::string AnswerWriter::text_of(TokenId token) {
  if (format_.tokenizer().is_special(token)) return "";
  std::string_view bytes = format_.tokenizer().bytes(token);
  // The space after "Assistant:" belongs to the template, which writes it again when the answer comes back as history.
  if (written_ == 1 && format_.has_template() && bytes.starts_with(' ')) bytes.remove_prefix(1);
  return utf8_.push(bytes);
}

}  // namespace ommat
