#include <ctime>

#include "base/completion_json.h"
#include "server/openai/writer.h"

namespace ommat::openai {
namespace {

constexpr std::string_view kResponsePrefix = "resp_";

// How a kind of output item that holds text is spelled, in the object and in the events.
struct TextKind {
  const char* id_prefix = "rs";
  const char* list = "content";
  const char* index = "content_index";
  const char* part_type;
  std::string_view part_event = "response.content_part";
  std::string_view text_event;
};

constexpr TextKind kMessage{.id_prefix = "msg", .part_type = "output_text", .text_event = "response.output_text"};
constexpr TextKind kReasoning{.part_type = "reasoning_text", .text_event = "response.reasoning_text"};
// Many clients read only the summary, so one that asks for it gets all the reasoning there.
constexpr TextKind kSummary{.list = "summary",
                            .index = "summary_index",
                            .part_type = "summary_text",
                            .part_event = "response.reasoning_summary_part",
                            .text_event = "response.reasoning_summary_text"};

// The message or the reasoning that is being written. It has one part.
struct OpenItem {
  const TextKind* kind;
  std::string id;
  std::string text;
  ArrayText scores;

  [[nodiscard]] bool is_message() const { return kind == &kMessage; }

  [[nodiscard]] std::string part() const {
    const std::string part = to_text({{"type", kind->part_type}, {"text", text}});
    return is_message() ? with_member(with_member(part, "annotations", "[]"), "logprobs", scores.text()) : part;
  }

  [[nodiscard]] std::string item(std::string_view status, std::string_view part) const {
    Json item = {{"id", id}, {"type", is_message() ? "message" : "reasoning"}, {"status", status}};
    if (is_message()) item["role"] = "assistant";
    if (kind == &kReasoning) item["summary"] = Json::array();
    return with_member(to_text(item), kind->list, fmt::format("[{}]", part));
  }

  [[nodiscard]] Message as_turn() const {
    return is_message() ? Message{.role = "assistant", .parts = {text}}
                        : Message{.role = "assistant", .reasoning = text};
  }
};

class ResponseWriter final : public Writer {
 public:
  ResponseWriter(const ResponseBody& body, std::string_view id, std::string_view model)
      : settings_(body.settings),
        answer_choices_(body.request.answer_choices),
        id_digits_(id.substr(kResponsePrefix.size())),
        reasoning_kind_(body.asks_for_summary ? kSummary : kReasoning) {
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

  void begin(const Admitted& admitted) override {
    state_["max_output_tokens"] = admitted.max_tokens > 0 ? Json(admitted.max_tokens) : Json();
    emit_response("response.created");
    if (state_["status"] != "queued") start();
  }

  void add(const Event& event) override {
    start();
    if (const auto* delta = std::get_if<Delta>(&event)) add_delta(*delta);
    if (const auto* called = std::get_if<Called>(&event)) add_call(called->call);
    if (const auto* ended = std::get_if<ChoiceEnded>(&event)) reason_ = ended->reason;
    if (const auto* finished = std::get_if<Finished>(&event)) finish(*finished);
  }

  void fail(const HttpError& error, bool was_cancelled) override {
    if (open_) keep_open_item(open_->item("incomplete", open_->part()));
    state_["status"] = was_cancelled ? "cancelled" : "failed";
    // OpenAI has no event for a cancellation, and this one is the nearest.
    if (was_cancelled) return emit_response("response.incomplete");
    state_["error"] = {{"code", error.status < 500 ? "invalid_prompt" : "server_error"}, {"message", error.message}};
    emit_response("response.failed");
    // The clients raise an exception only for an event that has an `error` member.
    Json event = error.to_json();
    for (const char* name : {"code", "message", "param"}) event[name] = Json(event["error"][name]);
    emit("error", std::move(event));
  }

  [[nodiscard]] std::string object() const override {
    ArrayText output = output_;
    if (open_) output.add(open_->item("in_progress", open_->part()));
    std::string object = to_text(state_);
    object.back() = ',';
    return with_member(object.append(settings_, 1), "output", output.text());
  }

  [[nodiscard]] Message turn() const override {
    Message turn{.role = "assistant", .tool_calls = calls_, .reasoning = reasoning_};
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
    return kFraming + (log_ != nullptr ? 2 : 1) * repeated + (log_ != nullptr ? 7 : 3) * output_bytes_;
  }

 private:
  // `value` is JSON text, for one more member.
  void emit(std::string_view type, Json members, std::string_view name = {}, std::string_view value = {}) const {
    if (log_ == nullptr) return;
    members["type"] = type;
    members["sequence_number"] = log_->count();
    log_->append(name.empty() ? to_text(members) : with_member(to_text(members), name, value), type);
  }

  void emit_response(std::string_view type) const {
    if (log_ != nullptr) emit(type, {}, "response", object());
  }

  void emit_item(std::string_view stage, std::string_view item) const {
    emit(fmt::format("response.output_item.{}", stage), {{"output_index", items_.size()}}, "item", item);
  }

  [[nodiscard]] Json part_place() const {
    return {{"item_id", open_->id}, {"output_index", items_.size()}, {open_->kind->index, 0}};
  }

  void emit_part(std::string_view stage, std::string_view part) const {
    emit(fmt::format("{}.{}", open_->kind->part_event, stage), part_place(), "part", part);
  }

  // Only a message has scores.
  void emit_text(std::string_view stage, const char* name, std::string_view text, const ArrayText& scores) const {
    Json members = part_place();
    members[name] = text;
    emit(fmt::format("{}.{}", open_->kind->text_event, stage), std::move(members),
         open_->is_message() ? "logprobs" : "", scores.text());
  }

  // It holds the response's, so that the store needs no index of items.
  [[nodiscard]] std::string next_item_id(std::string_view kind) const {
    return fmt::format("{}_{}_{}", kind, id_digits_, items_.size());
  }

  void start() {
    if (std::exchange(started_, true)) return;
    state_["status"] = "in_progress";
    emit_response("response.in_progress");
  }

  void keep_item(const std::string& id, std::string_view item, Message as_turn) {
    output_.add(item);
    items_.emplace(id, std::move(as_turn));
  }

  void keep_open_item(std::string_view item) {
    keep_item(open_->id, item, open_->as_turn());
    open_.reset();
  }

  // Unless one of that kind is open.
  void open_item(const TextKind& kind) {
    if (open_ && open_->kind == &kind) return;
    close_item("completed");
    open_ = {.kind = &kind, .id = next_item_id(kind.id_prefix)};
    emit_item("added", open_->item("in_progress", ""));
    emit_part("added", open_->part());
  }

  void close_item(std::string_view status) {
    if (!open_) return;
    const std::string part = open_->part();
    const std::string item = open_->item(status, part);
    emit_text("done", "text", open_->text, open_->scores);
    emit_part("done", part);
    emit_item("done", item);
    keep_open_item(item);
  }

  void add_text(const TextKind& kind, const std::string& text, const ArrayText& scores) {
    open_item(kind);
    output_bytes_ += to_text(text).size() - 2;
    (open_->is_message() ? text_ : reasoning_) += text;
    open_->text += text;
    open_->scores.add(scores);
    emit_text("delta", "delta", text, scores);
  }

  // Tokens without text wait for some, since they may turn out to be a tool call's.
  void add_delta(const Delta& delta) {
    if (!delta.reasoning.empty()) add_text(reasoning_kind_, delta.reasoning, {});
    if (delta.scores) {
      const std::string scores = to_text(scores_json(*delta.scores));
      output_bytes_ += scores.size() + 1;
      waiting_scores_.add(scores);
    }
    if (!delta.text.empty()) add_text(kMessage, delta.text, std::exchange(waiting_scores_, {}));
  }

  void add_call(const ToolCall& call) {
    close_item("completed");
    waiting_scores_ = {};
    const std::string id = next_item_id("fc");
    Json item = {{"id", id},           {"type", "function_call"}, {"status", "in_progress"},
                 {"call_id", call.id}, {"name", call.name},       {"arguments", ""}};
    emit_item("added", to_text(item));
    const std::string arguments = to_text(call.arguments);
    Json place = {{"output_index", items_.size()}, {"item_id", id}};
    emit("response.function_call_arguments.delta", place, "delta", arguments);
    place["name"] = call.name;
    emit("response.function_call_arguments.done", std::move(place), "arguments", arguments);
    item["status"] = "completed";
    item["arguments"] = call.arguments;
    const std::string whole = to_text(item);
    emit_item("done", whole);
    keep_item(id, whole, {.role = "assistant", .tool_calls = {call}});
    output_bytes_ += whole.size();
    calls_.push_back(call);
  }

  void finish(const Finished& end) {
    const bool is_cut = is_cut_short(reason_) || reason_ == FinishReason::content_filter;
    const std::string_view status = is_cut ? "incomplete" : "completed";
    if (open_ && !open_->is_message()) close_item(status);
    if (text_.empty() && calls_.empty()) open_item(kMessage);
    if (open_ && !waiting_scores_.empty()) add_text(kMessage, "", waiting_scores_);
    close_item(status);
    state_["status"] = status;
    if (is_cut) {
      state_["incomplete_details"]["reason"] = is_cut_short(reason_) ? "max_output_tokens" : "content_filter";
      if (reason_ == FinishReason::repetition) state_["ommat_finish_reason"] = name_of(reason_);
    } else {
      state_["completed_at"] = std::time(nullptr);
    }
    state_["usage"] = response_usage(end.usage);
    state_["usage"]["input_tokens_details"]["cache_write_tokens"] = 0;
    state_["ommat_timings"] = timings_json(end);
    if (!answer_choices_.empty()) state_["ommat_choices"] = choices_json(answer_choices_, text_, end.choice_scores);
    emit_response(fmt::format("response.{}", status));
  }

  Json state_;  // the object, less its settings and output
  std::string settings_;
  std::vector<std::string> answer_choices_;
  std::string id_digits_;
  const TextKind& reasoning_kind_;
  bool started_ = false;
  ArrayText output_;   // the items that are done
  OutputItems items_;  // the same
  std::optional<OpenItem> open_;
  ArrayText waiting_scores_;
  std::size_t output_bytes_ = 0;
  std::string text_;
  std::string reasoning_;
  std::vector<ToolCall> calls_;
  FinishReason reason_ = FinishReason::stop;
};

}  // namespace

Json response_usage(const Usage& usage) {
  return {{"input_tokens", usage.prompt_tokens},
          {"input_tokens_details", {{"cached_tokens", usage.cached_tokens}}},
          {"output_tokens", usage.completion_tokens},
          {"output_tokens_details", {{"reasoning_tokens", usage.reasoning_tokens}}},
          {"total_tokens", usage.prompt_tokens + usage.completion_tokens}};
}

std::string new_response_id() { return random_id(kResponsePrefix); }

std::string response_id_of(std::string_view item_id) {
  item_id.remove_prefix(item_id.find('_') + 1);
  return fmt::format("{}{}", kResponsePrefix, item_id.substr(0, item_id.find('_')));
}

std::unique_ptr<Writer> response_writer(const ResponseBody& body, std::string_view id, std::string_view model) {
  return std::make_unique<ResponseWriter>(body, id, model);
}

}  // namespace ommat::openai
