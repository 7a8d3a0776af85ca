#include "upstream/choices.h"

#include <algorithm>

#include "base/ascii.h"
#include "base/error.h"
#include "base/json.h"

namespace ommat::upstream {

Request constrained_to_choices(Request request) {
  // OpenAI takes only an object at the root.
  const Json answer = {{"type", "string"}, {"enum", request.answer_choices}};
  request.schema = to_text({{"type", "object"},
                            {"properties", {{"answer", answer}}},
                            {"required", {"answer"}},
                            {"additionalProperties", false}});
  request.answer_choices.clear();
  request.stop.clear();
  request.ignore_eos = false;
  return request;
}

std::size_t tokens_for_choices(std::span<const std::string> choices) {
  constexpr std::size_t kWrapperTokens = 32;
  std::size_t longest = 0;
  for (const std::string& choice : choices) longest = std::max(longest, to_text(choice).size());
  return longest + kWrapperTokens;
}

std::optional<std::string> choice_in(std::string_view answer, std::span<const std::string> choices) {
  const auto is_choice = [&](std::string_view text) { return std::ranges::find(choices, text) != choices.end(); };
  for (const std::string_view bare : {answer, ascii::trim(answer)}) {
    if (is_choice(bare)) return std::string(bare);
  }
  try {
    const Json json = parse_json(answer, "the answer");
    const Json& named = json.is_object() && json.contains("answer") ? json.at("answer") : json;
    if (named.is_string() && is_choice(named.get_ref<const std::string&>())) return named.get<std::string>();
  } catch (const Error&) {
    return std::nullopt;
  }
  return std::nullopt;
}

}  // namespace ommat::upstream
