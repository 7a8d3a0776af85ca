#include "base/completion_json.h"

#include <algorithm>
#include <cmath>
#include <ctime>
#include <random>

#include "base/bytes.h"
#include "base/utf8.h"

namespace ommat {
namespace {

// JSON has no infinity, and this is what OpenAI's clients take for "very unlikely".
constexpr float kLeastLogprob = -9999;

Json token_json(const ScoredToken& token) {
  Utf8Stream stream;
  const std::string text = stream.push(token.bytes);
  return {{"token", text + stream.finish()},
          {"logprob", std::max(kLeastLogprob, token.logprob)},
          {"bytes", as_bytes(token.bytes)}};
}

Json logprobs_json(const std::vector<TokenScores>& scores) {
  Json content = Json::array();
  for (const TokenScores& position : scores) {
    Json& top = content.emplace_back(token_json(position.chosen))["top_logprobs"] = Json::array();
    for (const ScoredToken& token : position.top) top.push_back(token_json(token));
  }
  return {{"content", std::move(content)}, {"refusal", nullptr}};
}

double milliseconds(Duration duration) {
  return std::round(std::chrono::duration<double, std::micro>(duration).count()) / 1000;
}

}  // namespace

Json completion_json(std::string_view model, const Answer& answer, bool with_logprobs) {
  const auto& [usage, timings] = answer.end;
  const auto& [text, scores, tool_calls, reason] = answer.choices.front();
  std::random_device entropy;
  const Json choice = {{"index", 0},
                       {"message", {{"role", "assistant"}, {"content", text}, {"refusal", nullptr}}},
                       {"logprobs", with_logprobs ? logprobs_json(scores) : Json()},
                       {"finish_reason", reason == FinishReason::stop ? "stop" : "length"}};
  return {{"id", fmt::format("chatcmpl-{:08x}{:08x}{:08x}", entropy(), entropy(), entropy())},
          {"object", "chat.completion"},
          {"created", std::time(nullptr)},
          {"model", model},
          {"choices", Json::array({choice})},
          {"usage",
           {{"prompt_tokens", usage.prompt_tokens},
            {"completion_tokens", usage.completion_tokens},
            {"total_tokens", usage.prompt_tokens + usage.completion_tokens},
            {"prompt_tokens_details", {{"cached_tokens", usage.cached_tokens}}}}},
          {"ommat_timings",
           {{"queue_ms", milliseconds(timings.queue)},
            {"encode_ms", milliseconds(timings.encode)},
            {"prefill_ms", milliseconds(timings.prefill)},
            {"decode_ms", milliseconds(timings.decode)},
            {"media_tokens", usage.media_tokens},
            {"media_tokens_encoded", usage.media_tokens_encoded}}}};
}

}  // namespace ommat
