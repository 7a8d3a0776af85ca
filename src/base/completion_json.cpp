#include "base/completion_json.h"

#include <algorithm>
#include <cmath>
#include <ctime>

#include "base/bytes.h"
#include "base/hash.h"
#include "base/unicode.h"

namespace ommat {
namespace {

// JSON has no infinity, and this is what OpenAI's clients take for "very unlikely".
constexpr float kLeastLogprob = -9999;

Json token_json(const ScoredToken& token) {
  return {{"token", repair_utf8(token.bytes)},
          {"logprob", std::max(kLeastLogprob, token.logprob)},
          {"bytes", as_bytes(token.bytes)}};
}

Json logprobs_json(const std::vector<TokenScores>& scores) {
  Json content = Json::array();
  for (const TokenScores& position : scores) content.push_back(scores_json(position));
  return {{"refusal", nullptr}, {"content", std::move(content)}};
}

double milliseconds(Duration duration) {
  return std::round(std::chrono::duration<double, std::micro>(duration).count()) / 1000;
}

}  // namespace

Json completion_json(std::string_view model, const Answer& answer, bool with_logprobs,
                     std::span<const std::string> answer_choices) {
  Json choices = Json::array();
  for (const Answer::Choice& choice : answer.choices) {
    choices.push_back(choice_json(choices.size(), choice));
    choices.back()["logprobs"] = with_logprobs ? logprobs_json(choice.scores) : Json();
  }
  Json completion = completion_head("chat.completion", model);
  completion["choices"] = std::move(choices);
  completion["usage"] = usage_json(answer.end.usage);
  completion["ommat_timings"] = timings_json(answer.end);
  if (!answer_choices.empty()) {
    completion["ommat_choices"] = choices_json(answer_choices, answer.choices.front().text, answer.end.choice_scores);
  }
  return completion;
}

std::string random_id(std::string_view prefix) { return std::string(prefix) + random_hex(32); }

Json completion_head(std::string_view object, std::string_view model) {
  return {{"id", random_id("chatcmpl-")}, {"object", object}, {"created", std::time(nullptr)}, {"model", model}};
}

Json choice_json(std::size_t index, const Answer::Choice& choice) {
  Json message = {{"role", "assistant"}, {"content", choice.text}, {"refusal", nullptr}};
  if (choice.text.empty() && !choice.tool_calls.empty()) message["content"] = nullptr;
  if (!choice.reasoning.empty()) message["reasoning_content"] = choice.reasoning;
  for (const ToolCall& call : choice.tool_calls) message["tool_calls"].push_back(tool_call_json(call));
  Json json = {{"index", index}, {"message", std::move(message)}};
  add_finish_reason(json, choice.reason);
  if (!choice.stop_string.empty()) json["stop_reason"] = choice.stop_string;  // as vLLM names it
  return json;
}

void add_finish_reason(Json& choice, FinishReason reason) {
  choice["finish_reason"] = name_of(is_cut_short(reason) ? FinishReason::length : reason);
  if (reason == FinishReason::repetition) choice["ommat_finish_reason"] = name_of(reason);
}

Json scores_json(const TokenScores& scores) {
  Json position = token_json(scores.chosen);
  Json& top = position["top_logprobs"] = Json::array();
  for (const ScoredToken& token : scores.top) top.push_back(token_json(token));
  return position;
}

Json tool_call_json(const ToolCall& call) {
  return {{"id", call.id}, {"type", "function"}, {"function", {{"name", call.name}, {"arguments", call.arguments}}}};
}

Json usage_json(const Usage& usage) {
  return {{"prompt_tokens", usage.prompt_tokens},
          {"completion_tokens", usage.completion_tokens},
          {"total_tokens", usage.prompt_tokens + usage.completion_tokens},
          {"prompt_tokens_details", {{"cached_tokens", usage.cached_tokens}}},
          {"completion_tokens_details", {{"reasoning_tokens", usage.reasoning_tokens}}}};
}

Json timings_json(const Finished& end) {
  const Usage& usage = end.usage;
  const Timings& timings = end.timings;
  return {{"queue_ms", milliseconds(timings.queue)},     {"encode_ms", milliseconds(timings.encode)},
          {"prefill_ms", milliseconds(timings.prefill)}, {"decode_ms", milliseconds(timings.decode)},
          {"media_tokens", usage.media_tokens},          {"media_tokens_encoded", usage.media_tokens_encoded},
          {"drafted_tokens", usage.drafted_tokens},      {"accepted_tokens", usage.accepted_tokens}};
}

Json choices_json(std::span<const std::string> answer_choices, std::string_view answer,
                  const std::optional<ChoiceScores>& choice_scores) {
  Json json = {{"answer", answer}, {"probability", nullptr}, {"probabilities", nullptr}, {"choices_mass", nullptr}};
  if (!choice_scores) return json;
  for (std::size_t i = 0; i < answer_choices.size(); ++i) {
    json["probabilities"][answer_choices[i]] = choice_scores->probabilities.at(i);
    if (answer_choices[i] == answer) json["probability"] = choice_scores->probabilities.at(i);
  }
  json["choices_mass"] = choice_scores->mass;
  return json;
}

std::string_view name_of(FinishReason reason) {
  if (reason == FinishReason::length) return "length";
  if (reason == FinishReason::repetition) return "repetition";
  if (reason == FinishReason::tool_calls) return "tool_calls";
  return reason == FinishReason::content_filter ? "content_filter" : "stop";
}

}  // namespace ommat
