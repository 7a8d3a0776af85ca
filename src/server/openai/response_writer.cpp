#include <ctime>

#include "base/completion_json.h"
#include "base/finish_reason.h"
#include "server/openai/writer.h"

namespace ommat::openai {
namespace {

Json response_usage(const Usage& usage) {
  return {{"input_tokens", usage.prompt_tokens},
          {"input_tokens_details", {{"cached_tokens", usage.cached_tokens}, {"cache_write_tokens", 0}}},
          {"output_tokens", usage.completion_tokens},
          {"output_tokens_details", {{"reasoning_tokens", 0}}},
          {"total_tokens", usage.prompt_tokens + usage.completion_tokens}};
}

// The message item that is being written. It has one part.
struct OpenMessage {
  std::string id = random_id("msg_");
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

class ResponseWriter final : public Writer {
 public:
  ResponseWriter(const ResponseBody& body, std::string_view id, std::string_view model)
      : settings_(body.settings),
        answer_choices_(body.request.answer_choices),
        has_stream_(body.stream || body.background) {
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

  void begin(std::size_t max_tokens, EventLog& log) override {
    state_["max_output_tokens"] = max_tokens > 0 ? Json(max_tokens) : Json();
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
    if (message_) keep_item(message_->item("incomplete", message_->part()));
    message_.reset();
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
    ArrayText output = items_;
    if (message_) output.add(message_->item("in_progress", message_->part()));
    std::string object = to_text(state_);
    object.back() = ',';
    return with_member(object.append(settings_, 1), "output", output.text());
  }

  [[nodiscard]] Message turn() const override {
    Message turn{.role = "assistant", .tool_calls = calls_};
    if (!text_.empty() || calls_.empty()) turn.parts.emplace_back(text_);
    return turn;
  }

  [[nodiscard]] std::size_t bytes() const override {
    // The output ends up in the object and the turn, and four times in a stream's closing events.
    constexpr std::size_t kFraming = 4 * kKiB;
    constexpr std::size_t kNumberBytes = 32;
    std::size_t repeated = settings_.size();
    for (const std::string& choice : answer_choices_) repeated += choice.size() + kNumberBytes;
    return kFraming + (has_stream_ ? 2 : 1) * repeated + (has_stream_ ? 6 : 2) * output_bytes_;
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

  [[nodiscard]] Json item_place() const { return {{"output_index", item_count_}}; }

  [[nodiscard]] Json part_place() const {
    return {{"item_id", message_->id}, {"output_index", item_count_}, {"content_index", 0}};
  }

  void start(EventLog& log) {
    if (std::exchange(started_, true)) return;
    state_["status"] = "in_progress";
    emit_response("response.in_progress", log);
  }

  void keep_item(std::string_view item) {
    items_.add(item);
    ++item_count_;
  }

  // Tokens without text wait for some, since they may turn out to be a tool call's.
  void add_delta(const Delta& delta, EventLog& log) {
    if (delta.scores) {
      const std::string scores = to_text(scores_json(*delta.scores));
      output_bytes_ += scores.size() + 1;
      waiting_scores_.add(scores);
    }
    if (!delta.text.empty()) add_text(delta.text, log);
  }

  void open_message(EventLog& log) {
    message_ = OpenMessage();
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
    keep_item(item);
    message_.reset();
  }

  void add_call(const ToolCall& call, EventLog& log) {
    close_message("completed", log);
    waiting_scores_ = {};
    Json item = {{"id", random_id("fc_")}, {"type", "function_call"}, {"status", "in_progress"},
                 {"call_id", call.id},     {"name", call.name},       {"arguments", ""}};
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
    keep_item(whole);
    output_bytes_ += whole.size();
    calls_.push_back(call);
  }

  void finish(const Finished& end, EventLog& log) {
    const bool is_cut = is_cut_short(reason_) || reason_ == FinishReason::content_filter;
    const std::string_view status = is_cut ? "incomplete" : "completed";
    if (!message_ && item_count_ == 0) open_message(log);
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
  bool started_ = false;
  ArrayText items_;  // those that are done
  std::size_t item_count_ = 0;
  std::optional<OpenMessage> message_;
  ArrayText waiting_scores_;
  std::size_t output_bytes_ = 0;
  std::string text_;
  std::vector<ToolCall> calls_;
  FinishReason reason_ = FinishReason::stop;
};

}  // namespace

std::string new_response_id() { return random_id("resp_"); }

std::unique_ptr<Writer> response_writer(const ResponseBody& body, std::string_view id, std::string_view model) {
  return std::make_unique<ResponseWriter>(body, id, model);
}

}  // namespace ommat::openai
