#include "journal/stored_settings.h"

#include "base/json.h"

namespace ommat {

std::optional<std::string> stored_text(const Settings& settings, Option name) {
  const auto found = settings.find(name.flag);
  return found == settings.end() || found->second.empty() ? std::nullopt : std::optional(found->second);
}

std::vector<std::string> stored_list(const Settings& settings, Option name) {
  const std::optional<std::string> text = stored_text(settings, name);
  if (!text) return {};
  std::vector<std::string> values(1);
  for (const char c : *text) {
    if (c != ',') {
      values.back() += c;
    } else if (values.back().ends_with('\\')) {
      values.back().back() = c;
    } else {
      values.emplace_back();
    }
  }
  return values;
}

Request stored_request(const Settings& settings) {
  Request request{.max_tokens = stored_number<std::size_t>(settings, option::kMaxTokens),
                  .schema = stored_text(settings, option::kSchema),
                  .answer_choices = stored_list(settings, option::kChoices)};
  if (const auto system = stored_text(settings, option::kSystem)) request.messages.push_back({"system", {*system}});
  if (const auto stop = stored_text(settings, {"stop"})) parse_json(*stop, "the journal's stop").get_to(request.stop);
  if (stored_text(settings, option::kKeepSpecialTokens)) request.keep_special_tokens = true;
  if (const auto thinking = stored_text(settings, option::kThinking)) request.thinking.enabled = thinking == "on";
  request.thinking.max_tokens = stored_number<std::size_t>(settings, option::kMaxThinkingTokens);
  Sampling& sampling = request.sampling;
  sampling.temperature = stored_number<double>(settings, option::kTemperature).value_or(sampling.temperature);
  sampling.top_k = stored_number<int>(settings, option::kTopK).value_or(sampling.top_k);
  sampling.top_p = stored_number<double>(settings, option::kTopP).value_or(sampling.top_p);
  sampling.min_p = stored_number<double>(settings, option::kMinP).value_or(sampling.min_p);
  sampling.repetition_penalty =
      stored_number<float>(settings, option::kRepetitionPenalty).value_or(sampling.repetition_penalty);
  return request;
}

}  // namespace ommat
