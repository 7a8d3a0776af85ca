#include "journal/settings.h"

#include <fmt/format.h>

#include "base/hash.h"
#include "base/option.h"

namespace ommat {

Settings settings_of(const Request& request) {
  std::string system;
  for (const Message& message : request.messages) {
    for (const Part& part : message.parts) {
      if (const auto* text = std::get_if<std::string>(&part)) system += *text;
    }
  }
  std::string choices;
  for (const std::string& choice : request.answer_choices) {
    if (!choices.empty()) choices += ',';
    for (const char c : choice) choices += c == ',' ? std::string("\\,") : std::string(1, c);
  }
  const Sampling& sampling = request.sampling;
  return {{option::kSystem.flag, system},
          {option::kMaxTokens.flag, std::to_string(request.max_tokens.value_or(kDefaultMaxTokens))},
          {option::kTemperature.flag, fmt::format("{}", sampling.temperature)},
          {option::kTopK.flag, std::to_string(sampling.top_k)},
          {option::kTopP.flag, fmt::format("{}", sampling.top_p)},
          {option::kSchema.flag, request.schema.value_or("")},
          {option::kChoices.flag, choices}};
}

std::uint64_t item_seed(std::uint64_t job_seed, std::string_view id) {
  const Fingerprint digest = Hasher().add_number(job_seed).add_field(id).fingerprint();
  std::uint64_t seed = 0;
  for (std::size_t i = 0; i < sizeof seed; ++i) seed = seed << 8 | digest[i];
  return seed >> 1;  // other servers read a seed as a signed number
}

}  // namespace ommat
