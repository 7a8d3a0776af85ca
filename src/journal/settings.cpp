#include "journal/settings.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>

#include "base/hash.h"
#include "base/json.h"
#include "base/unicode.h"

namespace ommat {
namespace {

// Journals from before these options ran without them.
constexpr std::array kLaterOptions = {option::kMinP,     option::kRepetitionPenalty, option::kKeepSpecialTokens,
                                      option::kMarkdown, option::kThinking,          option::kMaxThinkingTokens,
                                      option::kPages,    option::kUpstreamBody};

// Only for a job that has a request's settings at all, of which the temperature was always one.
Settings with_later_options(Settings settings) {
  if (!settings.contains(option::kTemperature.flag)) return settings;
  for (const Option later : kLaterOptions) settings.try_emplace(later.flag);
  return settings;
}

// Long values are shown from just before their first difference.
std::string shown_setting(const std::string& value, const std::string& other) {
  constexpr std::size_t kShown = 120;
  if (value.empty()) return "not given";
  const auto same = static_cast<std::size_t>(std::ranges::mismatch(value, other).in1 - value.begin());
  const std::size_t first = std::max(value.size(), other.size()) > kShown ? same - std::min(same, kShown / 4) : 0;
  return fmt::format("'{}{}{}'", first > 0 ? "..." : "", repair_utf8(value.substr(first, kShown)),
                     first + kShown < value.size() ? "..." : "");
}

std::string describe_change(const std::string& name, const std::string& old, const std::string& value) {
  return fmt::format("{} was {} and is now {}", Option{name.c_str()}, shown_setting(old, value),
                     shown_setting(value, old));
}

// Empty if there is none. A setting that is no model has only its name.
std::string describe_setting_change(const ModelSettingNames& role, const Settings& stored, const Settings& given) {
  const auto both_have = [&](const std::string& name) { return stored.contains(name) && given.contains(name); };
  const auto differs = [&](const std::string& name) { return both_have(name) && stored.at(name) != given.at(name); };
  if (both_have(role.fingerprint) && !differs(role.fingerprint)) return "";
  if (differs(role.name)) return describe_change(role.name, stored.at(role.name), given.at(role.name));

  const Option option{role.name.c_str()};
  const std::string& name = given.at(role.name);
  if (differs(role.commit)) {
    return fmt::format("{} '{}' has changed: it has a new commit, and the job's own is not cached ({} fetches that)",
                       option, name, option.with(name.substr(0, name.find('@')) + "@" + stored.at(role.commit)));
  }
  if (!differs(role.fingerprint)) return "";
  return fmt::format("{} '{}' has changed: its weights or configuration are not those that gave the answers", option,
                     repair_utf8(name));
}

}  // namespace

std::string describe_changes(const Settings& stored, const Settings& given) {
  std::vector<std::string> changes;
  const Settings before = with_later_options(stored);
  Settings rest = given;
  while (!rest.empty()) {
    // A model's name sorts before its other settings, which are compared along with it.
    const ModelSettingNames role(rest.begin()->first);
    for (const std::string& name : {role.name, role.fingerprint, role.commit, role.files}) rest.erase(name);
    if (std::string change = describe_setting_change(role, before, given); !change.empty())
      changes.push_back(std::move(change));
  }
  return fmt::to_string(fmt::join(changes, "; "));
}

Settings updated_settings(Settings stored, const Settings& given) {
  for (const auto& [name, value] : given) {
    const ModelSettingNames role(name);
    if (setting_named(stored, name) == value && describe_setting_change(role, stored, given).empty()) continue;
    for (const std::string& known : {role.fingerprint, role.commit, role.files}) stored.erase(known);
  }
  for (const auto& [name, value] : given) stored[name] = value;
  return stored;
}

std::string setting_named(const Settings& settings, const std::string& name) {
  const auto found = settings.find(name);
  return found == settings.end() ? "" : found->second;
}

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
    choices += ascii::replace_all(choice, ",", "\\,");
  }
  const Sampling& sampling = request.sampling;
  const Thinking& thinking = request.thinking;
  return {{option::kSystem.flag, system},
          {option::kMaxTokens.flag, std::to_string(request.max_tokens.value_or(kDefaultMaxTokens))},
          {option::kTemperature.flag, fmt::format("{}", sampling.temperature)},
          {option::kTopK.flag, std::to_string(sampling.top_k)},
          {option::kTopP.flag, fmt::format("{}", sampling.top_p)},
          {option::kMinP.flag, sampling.min_p == 0 ? "" : fmt::format("{}", sampling.min_p)},
          {option::kRepetitionPenalty.flag,
           sampling.repetition_penalty == 1 ? "" : fmt::format("{}", sampling.repetition_penalty)},
          {option::kSchema.flag, request.schema.value_or("")},
          {option::kChoices.flag, choices},
          {option::kKeepSpecialTokens.flag, request.keep_special_tokens.value_or(false) ? "on" : ""},
          {option::kThinking.flag, !thinking.enabled ? "" : (*thinking.enabled ? "on" : "off")},
          {option::kMaxThinkingTokens.flag, thinking.max_tokens ? std::to_string(*thinking.max_tokens) : ""},
          {"stop", request.stop.empty() ? "" : to_text(Json(request.stop))}};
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

std::uint64_t item_seed(std::uint64_t job_seed, std::string_view id) {
  const Fingerprint digest = Hasher().add_number(job_seed).add_field(id).fingerprint();
  std::uint64_t seed = 0;
  for (std::size_t i = 0; i < sizeof seed; ++i) seed = seed << 8 | digest[i];
  return seed >> 1;  // other servers read a seed as a signed number
}

}  // namespace ommat
