#include <ctime>

#include "base/completion_json.h"
#include "server/openai/writer.h"

namespace ommat::openai {
namespace {

constexpr std::string_view kResponsePrefix = "resp_";

Json response_usage(const Usage& usage) {
  return {{"input_tokens", usage.prompt_tokens},
          {"input_tokens_details", {{"cached_tokens", usage.cached_tokens}, {"cache_write_tokens", 0}}},
          {"output_tokens", usage.completion_tokens},
          {"output_tokens_details", {{"reasoning_tokens", usage.reasoning_tokens}}},
          {"total_tokens", usage.prompt_tokens + usage.completion_tokens}};
}

// The message item that is being written. It has one part.
struct OpenMessage {
  std::string id;
  std::string text;
  ArrayText scores;

  [[nodiscard]] std::string part() const {
    const Json part = {{"type", "output_text"}, {"text", text}, {"annotations", Json::array()}};
    return with_member(to_text(part), "logprobs", scores.text());
  }

  [[nodiscard]] std::string item(std::string_view status, std::string_view part) const {
    const Json item = {{"id", id}, {"type", "message"}, {"status", status}, {"role", "assistant"}};
    return with_member(to_text(item), "content", fmt::format("[{}]", part));
  }
};

// Where a reasoning item has its text. Many clients read only the summary, so one that asks for it gets all the text
// there.
struct ReasoningForm {
  const char* list;
  const char* part_type;
  const char* index;
  std::string_view part_event;
  std::string_view text_event;
};

constexpr ReasoningForm kAsContent{"content", "reasoning_text", "content_index", "response.content_part",
                                   "response.reasoning_text"};
constexpr ReasoningForm kAsSummary{"summary", "summary_text", "summary_index", "response.reasoning_summary_part",
                                   "response.reasoning_summary_text"};

// The reasoning item that is being written. It too has one part.
struct OpenReasoning {
  std::string id;
  ReasoningForm form;
  std::string text;

  [[nodiscard]] Json part() const { return {{"type", form.part_type}, {"text", text}}; }

  [[nodiscard]] std::string item(std::string_view status) const {
    Json item = {{"id", id}, {"type", "reasoning"}, {"status", status}, {"summary", Json::array()}};
    item[form.list] = Json::array();
    if (!text.empty()) item[form.list].push_back(part());
    return to_text(item);
  }
};

class ResponseWriter final : public Writer {
 public:
  ResponseWriter(const ResponseBody& body, std::string_view id, std::string_view model)
      : settings_(body.settings),
        answer_choices_(body.request.answer_choices),
        has_stream_(body.stream || body.background),
        id_digits_(id.substr(kResponsePrefix.size())),
        reasoning_form_(body.asks_for_summary ? kAsSummary : kAsContent) {
    state_ = {{"id", id},
              {"object", "response"},
              {"created_at", std::time(nullptr)},
              {"status", body.background ? "queued" : "in_progress"},
              {"model", model},
              {"service_tier", tier_name(body.request.lane)},
              {"completed_at", nullptr},
              {"error", nullptr},
              {"incomplete_details", nullptr},
              {"usage", nullptr}};
  }

  void begin(const Admitted& admitted, EventLog& log) override {
    state_["max_output_tokens"] = admitted.max_tokens > 0 ? Json(admitted.max_tokens) : Json();
    emit_response("response.created", log);
    if (state_["status"] != "queued") start(log);
  }

  void add(const Event& event, EventLog& log) override {
    start(log);
    if (const auto* delta = std::get_if<Delta>(&event)) add_delta(*delta, log);
    if (const auto* called = std::get_if<Called>(&event)) add_call(called->call, log);
    if (const auto* ended = std::get_if<ChoiceEnded>(&event)) reason_ = ended->reason;
    if (const auto* finished = std::get_if<Finished>(&event)) finish(*finished, log);
  }

  void fail(const ApiError& error, bool was_cancelled, EventLog& log) override {
    if (reasoning_) keep_reasoning("incomplete");
    if (message_) keep_message(message_->item("incomplete", message_->part()));
    state_["status"] = was_cancelled ? "cancelled" : "failed";
    // OpenAI has no event for a cancellation, and this one is the nearest.
    if (was_cancelled) return emit_response("response.incomplete", log);
    state_["error"] = {{"code", error.status < 500 ? "invalid_prompt" : "server_error"}, {"message", error.message}};
    emit_response("response.failed", log);
    // The clients raise an exception only for an event that has an `error` member.
    Json event = error.to_json();
    for (const char* name : {"code", "message", "param"}) event[name] = Json(event["error"][name]);
    emit("error", std::move(event), log);
  }

  [[nodiscard]] std::string object() const override {
    ArrayText output = output_;
    if (reasoning_) output.add(reasoning_->item("in_progress"));
    if (message_) output.add(message_->item("in_progress", message_->part()));
    std::string object = to_text(state_);
    object.back() = ',';
    return with_member(object.append(settings_, 1), "output", output.text());
  }

  [[nodiscard]] Message turn() const override {
    Message turn{.role = "assistant", .tool_calls = calls_, .reasoning = all_reasoning_};
    if (!text_.empty() || calls_.empty()) turn.parts.emplace_back(text_);
    return turn;
  }

  [[nodiscard]] OutputItems items() const override { return items_; }

  [[nodiscard]] std::size_t bytes() const override {
    // The output ends up in the object, the turn and the items, and four times in a stream's closing events.
    constexpr std::size_t kFraming = 4 * kKiB;
    constexpr std::size_t kNumberBytes = 32;
    std::size_t repeated = settings_.size();
    for (const std::string& choice : answer_choices_) repeated += choice.size() + kNumberBytes;
    return kFraming + (has_stream_ ? 2 : 1) * repeated + (has_stream_ ? 7 : 3) * output_bytes_;
  }

 private:
  // `value` is JSON text, for one more member.
  void emit(std::string_view type, Json members, EventLog& log, std::string_view name = {},
            std::string_view value = {}) const {
    if (!has_stream_) return;
    members["type"] = type;
    members["sequence_number"] = log.count();
    log.append(name.empty() ? to_text(members) : with_member(to_text(members), name, value), type);
  }

  void emit_response(std::string_view type, EventLog& log) const {
    if (has_stream_) emit(type, {}, log, "response", object());
  }

  [[nodiscard]] Json item_place() const { return {{"output_index", items_.size()}}; }

  [[nodiscard]] Json part_place() const {
    return {{"item_id", message_->id}, {"output_index", items_.size()}, {"content_index", 0}};
  }

  // It holds the response's, so that the store needs no index of items.
  [[nodiscard]] std::string next_item_id(std::string_view kind) const {
    return fmt::format("{}_{}_{}", kind, id_digits_, items_.size());
  }

  void start(EventLog& log) {
    if (std::exchange(started_, true)) return;
    state_["status"] = "in_progress";
    emit_response("response.in_progress", log);
  }

  void keep_item(const std::string& id, std::string_view item, Message as_turn) {
    output_.add(item);
    items_.emplace(id, std::move(as_turn));
  }

  void keep_message(std::string_view item) {
    keep_item(message_->id, item, {.role = "assistant", .parts = {message_->text}});
    message_.reset();
  }

  void keep_reasoning(std::string_view status) {
    keep_item(reasoning_->id, reasoning_->item(status), {.role = "assistant", .reasoning = reasoning_->text});
    reasoning_.reset();
  }

  void emit_reasoning(std::string_view event, std::string_view stage, const char* name, Json value,
                      EventLog& log) const {
    Json members = {{"item_id", reasoning_->id}, {"output_index", items_.size()}, {reasoning_form_.index, 0}};
    members[name] = std::move(value);
    emit(fmt::format("{}.{}", event, stage), std::move(members), log);
  }

  void add_reasoning(const std::string& text, EventLog& log) {
    if (!reasoning_) {
      close_message("completed", log);
      reasoning_ = {.id = next_item_id("rs"), .form = reasoning_form_};
      emit("response.output_item.added", item_place(), log, "item", reasoning_->item("in_progress"));
      emit_reasoning(reasoning_form_.part_event, "added", "part", reasoning_->part(), log);
    }
    output_bytes_ += to_text(text).size() - 2;
    all_reasoning_ += text;
    reasoning_->text += text;
    emit_reasoning(reasoning_form_.text_event, "delta", "delta", text, log);
  }

  void close_reasoning(std::string_view status, EventLog& log) {
    if (!reasoning_) return;
    emit_reasoning(reasoning_form_.text_event, "done", "text", reasoning_->text, log);
    emit_reasoning(reasoning_form_.part_event, "done", "part", reasoning_->part(), log);
    emit("response.output_item.done", item_place(), log, "item", reasoning_->item(status));
    keep_reasoning(status);
  }

  // Tokens without text wait for some, since they may turn out to be a tool call's.
  void add_delta(const Delta& delta, EventLog& log) {
    if (!delta.reasoning.empty()) add_reasoning(delta.reasoning, log);
    if (delta.scores) {
      const std::string scores = to_text(scores_json(*delta.scores));
      output_bytes_ += scores.size() + 1;
      waiting_scores_.add(scores);
    }
    if (!delta.text.empty()) add_text(delta.text, log);
  }

  void open_message(EventLog& log) {
    close_reasoning("completed", log);
    message_ = {.id = next_item_id("msg")};
    emit("response.output_item.added", item_place(), log, "item", message_->item("in_progress", ""));
    emit("response.content_part.added", part_place(), log, "part", message_->part());
  }

  void add_text(const std::string& text, EventLog& log) {
    if (!message_) open_message(log);
    output_bytes_ += to_text(text).size() - 2;
    text_ += text;
    message_->text += text;
    message_->scores.add(waiting_scores_);
    Json delta = part_place();
    delta["delta"] = text;
    emit("response.output_text.delta", std::move(delta), log, "logprobs", std::exchange(waiting_scores_, {}).text());
  }

  void close_message(std::string_view status, EventLog& log) {
    if (!message_) return;
    Json done = part_place();
    done["text"] = message_->text;
    emit("response.output_text.done", std::move(done), log, "logprobs", message_->scores.text());
    const std::string part = message_->part();
    emit("response.content_part.done", part_place(), log, "part", part);
    const std::string item = message_->item(status, part);
    emit("response.output_item.done", item_place(), log, "item", item);
    keep_message(item);
  }

  void add_call(const ToolCall& call, EventLog& log) {
    close_reasoning("completed", log);
    close_message("completed", log);
    waiting_scores_ = {};
    const std::string id = next_item_id("fc");
    Json item = {{"id", id},           {"type", "function_call"}, {"status", "in_progress"},
                 {"call_id", call.id}, {"name", call.name},       {"arguments", ""}};
    emit("response.output_item.added", item_place(), log, "item", to_text(item));
    const std::string arguments = to_text(call.arguments);
    Json place = item_place();
    place["item_id"] = item["id"];
    emit("response.function_call_arguments.delta", place, log, "delta", arguments);
    place["name"] = call.name;
    emit("response.function_call_arguments.done", std::move(place), log, "arguments", arguments);
    item["status"] = "completed";
    item["arguments"] = call.arguments;
    const std::string whole = to_text(item);
    emit("response.output_item.done", item_place(), log, "item", whole);
    keep_item(id, whole, {.role = "assistant", .tool_calls = {call}});
    output_bytes_ += whole.size();
    calls_.push_back(call);
  }

  void finish(const Finished& end, EventLog& log) {
    const bool is_cut = is_cut_short(reason_) || reason_ == FinishReason::content_filter;
    const std::string_view status = is_cut ? "incomplete" : "completed";
    close_reasoning(status, log);
    if (!message_ && text_.empty() && calls_.empty()) open_message(log);
    if (message_ && !waiting_scores_.empty()) add_text("", log);
    close_message(status, log);
    state_["status"] = status;
    if (is_cut) {
      state_["incomplete_details"]["reason"] = is_cut_short(reason_) ? "max_output_tokens" : "content_filter";
      if (reason_ == FinishReason::repetition) state_["ommat_finish_reason"] = name_of(reason_);
    } else {
      state_["completed_at"] = std::time(nullptr);
    }
    state_["usage"] = response_usage(end.usage);
    state_["ommat_timings"] = timings_json(end);
    if (!answer_choices_.empty()) state_["ommat_choices"] = choices_json(answer_choices_, text_, end.choice_scores);
    emit_response(fmt::format("response.{}", status), log);
  }

  Json state_;  // the object, less its settings and output
  std::string settings_;
  std::vector<std::string> answer_choices_;
  bool has_stream_;
  std::string id_digits_;
  ReasoningForm reasoning_form_;
  bool started_ = false;
  ArrayText output_;                        // the items that are done
  OutputItems items_;                       // the same
  std::optional<OpenReasoning> reasoning_;  // at most one of these two is open
  std::optional<OpenMessage> message_;
  ArrayText waiting_scores_;
  std::size_t output_bytes_ = 0;
  std::string text_;
  std::string all_reasoning_;
  std::vector<ToolCall> calls_;
  FinishReason reason_ = FinishReason::stop;
};

}  // namespace

std::string new_response_id() { return random_id(kResponsePrefix); }

std::string response_id_of(std::string_view item_id) {
  item_id.remove_prefix(item_id.find('_') + 1);
  return fmt::format("{}{}", kResponsePrefix, item_id.substr(0, item_id.find('_')));
}

std::unique_ptr<Writer> response_writer(const ResponseBody& body, std::string_view id, std::string_view model) {
  return std::make_unique<ResponseWriter>(body, id, model);
}

}  // namespace ommat::openai
