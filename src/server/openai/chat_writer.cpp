#include "base/completion_json.h"
#include "server/openai/writer.h"

namespace ommat::openai {
namespace {

Json head_json(std::string_view object, std::string_view model, const Request& request) {
  Json head = completion_head(object, model);
  head["service_tier"] = tier_name(request.lane);
  return head;
}

Json with_totals(Json head, const Finished& end) {
  head["usage"] = usage_json(end.usage);
  head["ommat_timings"] = timings_json(end);
  return head;
}

class CompletionWriter final : public Writer {
 public:
  CompletionWriter(const Request& request, std::string_view model)
      : head_(head_json("chat.completion", model, request)),
        answer_choices_(request.answer_choices),
        scores_(request.top_logprobs ? request.choices : 0) {
    answer_.choices.resize(request.choices);
  }

  void add(const Event& event) override {
    const auto* delta = std::get_if<Delta>(&event);
    if (delta == nullptr) {
      answer_.add(event);
      return;
    }
    answer_.choices.at(delta->choice).text += delta->text;
    answer_.choices.at(delta->choice).reasoning += delta->reasoning;
    if (delta->scores && !scores_.empty()) scores_.at(delta->choice).add(to_text(scores_json(*delta->scores)));
  }

  [[nodiscard]] std::string object() const override {
    ArrayText choices;
    for (std::size_t i = 0; i < answer_.choices.size(); ++i) {
      const std::string logprobs =
          scores_.empty() ? "null" : with_member(R"({"refusal":null})", "content", scores_.at(i).text());
      choices.add(with_member(to_text(choice_json(i, answer_.choices[i])), "logprobs", logprobs));
    }
    Json head = with_totals(head_, answer_.end);
    if (!answer_choices_.empty()) {
      head["ommat_choices"] = choices_json(answer_choices_, answer_.choices.front().text, answer_.end.choice_scores);
    }
    return with_member(to_text(head), "choices", choices.text());
  }

 private:
  Json head_;
  std::vector<std::string> answer_choices_;
  Answer answer_;
  std::vector<ArrayText> scores_;  // of each choice, if they were asked for
};

class ChunkWriter final : public Writer {
 public:
  ChunkWriter(const ChatBody& body, std::string_view model)
      : head_(head_json("chat.completion.chunk", model, body.request)),
        include_usage_(body.include_usage),
        calls_(body.request.choices),
        answer_choices_(body.request.answer_choices) {
    if (include_usage_) head_["usage"] = nullptr;
  }

  void begin(const Admitted& /*admitted*/) override {
    for (std::size_t i = 0; i < calls_.size(); ++i) emit_chunk(i, {{"role", "assistant"}, {"content", ""}});
  }

  void add(const Event& event) override {
    if (const auto* delta = std::get_if<Delta>(&event)) {
      if (!delta->reasoning.empty()) emit_chunk(delta->choice, {{"reasoning_content", delta->reasoning}});
      if (delta->text.empty() && !delta->scores) return;
      if (!answer_choices_.empty()) chosen_ += delta->text;
      Json logprobs;
      if (delta->scores) logprobs = {{"refusal", nullptr}, {"content", Json::array({scores_json(*delta->scores)})}};
      emit_chunk(delta->choice, {{"content", delta->text}}, std::move(logprobs));
    } else if (const auto* called = std::get_if<Called>(&event)) {
      Json call = tool_call_json(called->call);
      call["index"] = calls_.at(called->choice)++;
      emit_chunk(called->choice, {{"tool_calls", Json::array({std::move(call)})}});
    } else if (const auto* ended = std::get_if<ChoiceEnded>(&event)) {
      if (answer_choices_.empty()) emit_chunk(ended->choice, Json::object(), nullptr, *ended);
    } else if (const auto* finished = std::get_if<Finished>(&event)) {
      // The chunk that ends a choice has waited for these, since a stream may have no chunk of usage.
      if (!answer_choices_.empty()) {
        head_["ommat_choices"] = choices_json(answer_choices_, chosen_, finished->choice_scores);
        emit_chunk(0, Json::object(), nullptr, ChoiceEnded());
      }
      if (include_usage_) log_->append(with_member(to_text(with_totals(head_, *finished)), "choices", "[]"));
      log_->append("[DONE]");
    }
  }

  void fail(const HttpError& error, bool /*was_cancelled*/) override { log_->append(openai_error_body(error)); }

 private:
  void emit_chunk(std::size_t index, Json delta, Json logprobs = {},
                  const std::optional<ChoiceEnded>& ended = {}) const {
    Json choice = {
        {"index", index}, {"delta", std::move(delta)}, {"logprobs", std::move(logprobs)}, {"finish_reason", nullptr}};
    if (ended) add_finish_reason(choice, ended->reason);
    if (ended && !ended->stop_string.empty()) choice["stop_reason"] = ended->stop_string;
    log_->append(with_member(to_text(head_), "choices", "[" + to_text(choice) + "]"));
  }

  Json head_;
  bool include_usage_;
  std::vector<std::size_t> calls_;  // how many each choice has made
  std::vector<std::string> answer_choices_;
  std::string chosen_;
};

}  // namespace

std::unique_ptr<Writer> chat_writer(const ChatBody& body, std::string_view model) {
  if (body.stream) return std::make_unique<ChunkWriter>(body, model);
  return std::make_unique<CompletionWriter>(body.request, model);
}

}  // namespace ommat::openai
