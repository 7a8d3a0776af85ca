#include "upstream/choices.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include "base/ascii.h"
#include "base/json.h"

namespace ommat::upstream {
namespace {

// The spellings that agree with `start` as far as both go.
std::vector<std::size_t> spellings_after(std::string_view start, std::span<const std::string> spellings) {
  std::vector<std::size_t> found;
  for (std::size_t i = 0; i < spellings.size(); ++i) {
    if (spellings[i].starts_with(start) || start.starts_with(spellings[i])) found.push_back(i);
  }
  return found;
}

}  // namespace

Request constrained_to_choices(Request request) {
  // OpenAI takes only an object at the root.
  const Json answer = {{"type", "string"}, {"enum", request.answer_choices}};
  request.schema = to_text({{"type", "object"},
                            {"properties", {{"answer", answer}}},
                            {"required", {"answer"}},
                            {"additionalProperties", false}});
  request.answer_choices.clear();
  request.top_logprobs = kMaxTopLogprobs;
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
  const Json json = json_or_discarded(answer);
  const Json& named = json.contains("answer") ? json.at("answer") : json;
  if (named.is_string() && is_choice(named.get_ref<const std::string&>())) return named.get<std::string>();
  return std::nullopt;
}

std::optional<ChoiceScores> score_choices(std::span<const TokenScores> tokens, std::span<const std::string> choices,
                                          std::size_t chosen) {
  std::string text;
  for (const TokenScores& token : tokens) text += token.chosen.bytes;
  const std::size_t quote = text.rfind(to_text(choices[chosen]));
  if (quote == std::string::npos) return std::nullopt;
  // Up to the token that holds the choice's first byte. That token may hold the quote and more before it.
  std::size_t begin = 0;
  for (; begin + tokens.front().chosen.bytes.size() <= quote + 1; tokens = tokens.subspan(1)) {
    begin += tokens.front().chosen.bytes.size();
  }
  const std::string lead = text.substr(begin, quote + 1 - begin);
  std::vector<std::string> spellings;
  spellings.reserve(choices.size());
  for (const std::string& choice : choices) spellings.push_back(lead + to_text(choice).substr(1));

  std::vector<double> masses(choices.size());
  std::string path;
  double along_path = 1;
  for (const TokenScores& token : tokens) {
    // If the token is not among the likeliest, its rivals need not be either.
    if (std::ranges::find(token.top, token.chosen.bytes, &ScoredToken::bytes) == token.top.end()) return std::nullopt;
    for (const ScoredToken& other : token.top) {
      const std::string branch = path + other.bytes;
      if (other.bytes == token.chosen.bytes || other.bytes.empty() || branch.size() <= lead.size()) continue;
      const std::vector<std::size_t> led_to = spellings_after(branch, spellings);
      for (const std::size_t i : led_to)
        masses[i] += along_path * std::exp(other.logprob) / static_cast<double>(led_to.size());
    }
    path += token.chosen.bytes;
    along_path *= std::exp(static_cast<double>(token.chosen.logprob));
    // The other choices are known only up to the token that sets them apart, so this one counts no further either.
    if (spellings_after(path, spellings).size() == 1) break;
  }
  masses[chosen] += along_path;
  const double mass = std::accumulate(masses.begin(), masses.end(), 0.0);
  if (mass <= 0) return std::nullopt;
  for (double& share : masses) share /= mass;
  return ChoiceScores{.probabilities = std::move(masses), .mass = std::min(mass, 1.0)};
}

}  // namespace ommat::upstream
