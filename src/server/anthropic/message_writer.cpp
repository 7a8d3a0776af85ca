#include "server/anthropic/message_writer.h"

#include <algorithm>
#include <string>
#include <utility>

#include "base/completion_json.h"
#include "base/json.h"
#include "server/anthropic/error_body.h"

namespace ommat::anthropic {
namespace {

using openai::with_member;

// Clients drop a thinking block that has no signature. Nothing checks it when it comes back.
constexpr const char* kSignature = "unsigned";

const char* stop_reason_of(const ChoiceEnded& ended) {
  if (is_cut_short(ended.reason)) return "max_tokens";
  if (ended.reason == FinishReason::tool_calls) return "tool_use";
  if (ended.reason == FinishReason::content_filter) return "refusal";
  return ended.stop_string.empty() ? "end_turn" : "stop_sequence";
}

// As the model wrote them, since parsing would round long numbers. An upstream's may be anything.
std::string input_of(const ToolCall& call) {
  if (call.arguments.empty()) return "{}";
  if (!is_json(call.arguments) || call.arguments[call.arguments.find_first_not_of(" \t\r\n")] != '{') {
    throw failure("the model called {} with arguments that are no JSON object; ask again", openai::shown(call.name));
  }
  return call.arguments;
}

class MessageWriter final : public openai::Writer {
 public:
  MessageWriter(const MessageBody& body, std::string_view model)
      : shows_thinking_(body.shows_thinking), asks_for_caching_(body.asks_for_caching) {
    state_ = {{"id", random_id("msg_")}, {"type", "message"},      {"role", "assistant"},
              {"model", model},          {"stop_reason", nullptr}, {"stop_sequence", nullptr}};
  }

  void begin(const Admitted& admitted) override {
    state_["usage"] = usage_of({.prompt_tokens = admitted.prompt_tokens});
    Json message = state_;
    message["content"] = Json::array();
    emit("message_start", {{"message", std::move(message)}});
  }

  void add(const Event& event) override {
    if (const auto* delta = std::get_if<Delta>(&event)) {
      if (!delta->reasoning.empty()) add_text("thinking", shows_thinking_ ? delta->reasoning : "");
      if (!delta->text.empty()) add_text("text", delta->text);
    }
    if (const auto* called = std::get_if<Called>(&event)) add_call(called->call);
    if (const auto* ended = std::get_if<ChoiceEnded>(&event)) {
      state_["stop_reason"] = stop_reason_of(*ended);
      if (state_["stop_reason"] == "stop_sequence") state_["stop_sequence"] = ended->stop_string;
    }
    if (const auto* finished = std::get_if<Finished>(&event)) finish(*finished);
  }

  void fail(const HttpError& error, bool /*was_cancelled*/) override {
    if (log_ != nullptr) log_->append(error_body(error), "error");
  }

  [[nodiscard]] std::string object() const override { return with_member(to_text(state_), "content", blocks_.text()); }

 private:
  // `input_tokens` leaves out what was read from the cache. A client that never asked for caching takes it for the
  // whole prompt, so it is not told of a hit.
  [[nodiscard]] Json usage_of(const Usage& usage) const {
    const std::size_t cached = asks_for_caching_ ? std::min(usage.cached_tokens, usage.prompt_tokens) : 0;
    return {{"input_tokens", usage.prompt_tokens - cached},
            {"cache_read_input_tokens", cached},
            {"cache_creation_input_tokens", 0},
            {"output_tokens", usage.completion_tokens},
            {"output_tokens_details", {{"thinking_tokens", usage.reasoning_tokens}}}};
  }

  void emit(const char* type, const Json& members) const {
    if (log_ == nullptr) return;
    Json event = {{"type", type}};
    event.update(members);
    log_->append(to_text(event), type);
  }

  void emit_delta(const std::string& type, const std::string& member, std::string_view text) const {
    if (log_ != nullptr) emit("content_block_delta", {{"index", index_}, {"delta", {{"type", type}, {member, text}}}});
  }

  // `type` is "text" or "thinking", which also names the block's member and its deltas.
  void add_text(const std::string& type, const std::string& text) {
    if (open_type_ != type) {
      close_text();
      open_type_ = type;
      emit("content_block_start", {{"index", index_}, {"content_block", text_block("")}});
    }
    has_answer_ = has_answer_ || type == "text";
    open_text_ += text;
    if (!text.empty()) emit_delta(type + "_delta", type, text);
  }

  [[nodiscard]] Json text_block(const char* signature) const {
    Json block = {{"type", open_type_}, {open_type_, open_text_}};
    if (open_type_ == "thinking") block["signature"] = signature;
    return block;
  }

  void close_text() {
    if (open_type_.empty()) return;
    if (open_type_ == "thinking") emit_delta("signature_delta", "signature", kSignature);
    close_block(to_text(text_block(kSignature)));
    open_type_.clear();
    open_text_.clear();
  }

  void close_block(std::string_view block) {
    blocks_.add(block);
    emit("content_block_stop", {{"index", index_++}});
  }

  void add_call(const ToolCall& call) {
    const std::string input = input_of(call);
    close_text();
    has_answer_ = true;
    Json block = {{"type", "tool_use"}, {"id", call.id}, {"name", call.name}};
    const std::string whole = with_member(to_text(block), "input", input);
    block["input"] = Json::object();
    emit("content_block_start", {{"index", index_}, {"content_block", std::move(block)}});
    emit_delta("input_json_delta", "partial_json", input);
    close_block(whole);
  }

  void finish(const Finished& end) {
    if (!has_answer_) add_text("text", "");
    close_text();
    state_["usage"] = usage_of(end.usage);
    state_["ommat_timings"] = timings_json(end);
    const Json delta = {{"stop_reason", state_["stop_reason"]}, {"stop_sequence", state_["stop_sequence"]}};
    emit("message_delta", {{"delta", delta}, {"usage", state_["usage"]}});
    emit("message_stop", Json::object());
  }

  Json state_;  // the message, less its content
  bool shows_thinking_;
  bool asks_for_caching_;
  openai::ArrayText blocks_;  // those that are done
  std::size_t index_ = 0;     // of the next one
  std::string open_type_;     // empty while no block is being written
  std::string open_text_;
  bool has_answer_ = false;
};

}  // namespace

std::unique_ptr<openai::Writer> message_writer(const MessageBody& body, std::string_view model) {
  return std::make_unique<MessageWriter>(body, model);
}

}  // namespace ommat::anthropic
