#include "engine/answer_writer.h"

namespace ommat {

namespace {

Sampling for_choice(Sampling sampling, std::size_t choice) {
  sampling.seed += choice;
  return sampling;
}

void append(ToolCallReader::Piece& to, const ToolCallReader::Piece& more) {
  to.text += more.text;
  to.calls.insert(to.calls.end(), more.calls.begin(), more.calls.end());
}

}  // namespace

AnswerWriter::AnswerWriter(const Request& request, std::size_t choice, const Prompt& prompt, const ChatFormat& format)
    : format_(format),
      choice_(choice),
      sampler_(for_choice(request.sampling, choice), prompt.tokens),
      constraint_(request.constraint ? request.constraint() : nullptr),
      top_logprobs_(request.top_logprobs),
      ignore_eos_(request.ignore_eos),
      max_tokens_(prompt.max_tokens),
      // Docling's own preset asks to skip special tokens, though its parser needs them.
      keeps_special_tokens_(format.is_document_model() || request.keep_special_tokens.value_or(false)),
      // A grammar may call for equal items, and ignore_eos asks for the full length.
      loops_(constraint_ || ignore_eos_ ? std::nullopt : std::optional(LoopDetector())),
      stops_(request.stop),
      tools_(format.tool_reader(request.tool_use)) {
  if (format.thinking()) reasoning_.emplace(format, prompt);
}

AnswerWriter::Step AnswerWriter::write(std::span<float> logits) {
  std::vector<float> original;
  if (top_logprobs_) original.assign(logits.begin(), logits.end());
  if (auto thought = reasoning_ ? reasoning_->write(logits, sampler_) : std::nullopt) {
    return {thought->token, {Delta{.choice = choice_, .reasoning = std::move(thought->text)}}};
  }
  Step step{.token = choose(logits)};
  ++written_;

  Piece piece;
  const bool is_eos = !ignore_eos_ && format_.ends_answer(step.token);
  if (!is_eos) read_token(step.token, piece);
  const Tokenizer& tokenizer = format_.tokenizer();
  const bool loops = loops_ && loops_->add(step.token, tokenizer.bytes(step.token), tokenizer.is_special(step.token));
  const bool ends = is_eos || stops_.stopped() || loops || written_ == max_tokens_;
  if (ends) read_rest(piece);

  Delta delta{.choice = choice_, .text = std::move(piece.text)};
  if (top_logprobs_ && !is_eos) delta.scores = score(step.token, original);
  if (!is_eos || !delta.text.empty()) step.events.emplace_back(std::move(delta));
  for (ToolCall& call : piece.calls) step.events.emplace_back(Called{choice_, std::move(call)});
  has_called_ = has_called_ || !piece.calls.empty();
  if (ends) {
    const FinishReason whole = has_called_ ? FinishReason::tool_calls : FinishReason::stop;
    const FinishReason cut = loops ? FinishReason::repetition : FinishReason::length;
    step.events.emplace_back(ChoiceEnded{choice_, is_eos || stops_.stopped() ? whole : cut, stops_.match()});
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

void AnswerWriter::read_token(TokenId token, Piece& out) {
  std::string_view bytes = format_.tokenizer().bytes(token);
  // Where tools may be called, special tokens are the calls' syntax.
  if (format_.tokenizer().is_special(token) && (tools_ || !keeps_special_tokens_)) {
    if (!tools_) return;
    read_text(stops_.flush(), false, out);
    return read_text(bytes, true, out);
  }
  // The space after "Assistant:" belongs to the template, which writes it again when the answer comes back as history.
  if (written_ == 1 && format_.has_template() && bytes.starts_with(' ')) bytes.remove_prefix(1);
  read_text(stops_.push(utf8_.push(bytes)), false, out);
}

void AnswerWriter::read_text(std::string_view text, bool is_special_token, Piece& out) {
  append(out, tools_ ? tools_->push(text, is_special_token) : Piece{.text = std::string(text)});
}

void AnswerWriter::read_rest(Piece& out) {
  read_text(stops_.push(utf8_.finish()), false, out);
  read_text(stops_.flush(), false, out);
  if (tools_) append(out, tools_->finish());
}

}  // namespace ommat
