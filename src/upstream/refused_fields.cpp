#include "upstream/refused_fields.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <string_view>
#include <utility>

#include "base/ascii.h"
#include "base/hash.h"

namespace ommat::upstream {

struct NegotiatedFields::Rule {
  const char* field;
  const char* if_dropped = "so it is left out";
  const char* if_changed = nullptr;  // with it, a milder value is tried first, and each value is judged by itself
  std::string_view alias;            // another word by which servers name the field
  bool is_implicit = false;          // no user asked for it, so any error that names it will do
};

namespace {

using FieldRule = NegotiatedFields::Rule;

constexpr std::size_t kMaxRefusedKeys = 256;  // some hold a client's value
constexpr int kFewTopLogprobs = 5;
constexpr const char* kOwnSampling = "so the model samples in its own way, and answers may vary";
constexpr const char* kUnscored = "so choices get no probabilities";
constexpr const char* kOwnThinking = "so the model thinks as it does by default";

constexpr std::array kFieldRules = {
    FieldRule{.field = "service_tier", .alias = "flex", .is_implicit = true},
    FieldRule{.field = "stream_options",
              .if_dropped = "so tokens may only be estimated",
              .alias = "include_usage",
              .is_implicit = true},
    FieldRule{.field = "cache_salt", .if_dropped = "so callers may share its prompt cache"},
    FieldRule{.field = "max_tokens", .if_dropped = "so 'max_completion_tokens' is sent in its place"},
    FieldRule{.field = "seed", .if_dropped = "so sampled answers cannot be repeated"},
    FieldRule{.field = "temperature", .if_dropped = kOwnSampling},
    FieldRule{.field = "top_p"},
    FieldRule{.field = "top_k"},
    FieldRule{.field = "min_p"},
    FieldRule{.field = "repetition_penalty"},
    FieldRule{.field = "frequency_penalty", .alias = "penalty"},
    FieldRule{.field = "presence_penalty", .alias = "penalty"},
    FieldRule{.field = "logprobs", .if_dropped = kUnscored, .is_implicit = true},
    FieldRule{
        .field = "top_logprobs", .if_dropped = kUnscored, .if_changed = "so 5 are asked for", .is_implicit = true},
    FieldRule{.field = "chat_template_kwargs"},
    FieldRule{.field = "thinking_token_budget", .if_dropped = "so the reasoning may take the answer's tokens too"},
    FieldRule{.field = "reasoning_effort", .if_dropped = kOwnThinking, .if_changed = "so 'low' is sent for 'none'"},
    FieldRule{.field = "response_format",
              .if_changed = "so the schema is sent as not strict, and answers may not follow it"},
};

// An error about a value's range has none of these, and goes back to whoever chose the value.
constexpr std::array<std::string_view, 12> kUnsupportedMarkers = {
    "unsupported", "not support",   "unknown",   "unrecognized", "not available", "not allowed",
    "not enabled", "not permitted", "forbidden", "unexpected",   "deprecated",    "cannot both"};

bool has_words(std::string_view text, std::string_view words) { return text.find(words) != std::string_view::npos; }

std::size_t find_word(std::string_view text, std::string_view word) {
  const auto is_letter = [&](std::size_t at) {
    return at < text.size() && (text[at] == '_' || (text[at] >= 'a' && text[at] <= 'z'));
  };
  if (word.empty()) return std::string_view::npos;
  std::size_t at = text.find(word);
  while (at != std::string_view::npos && ((at > 0 && is_letter(at - 1)) || is_letter(at + word.size()))) {
    at = text.find(word, at + 1);
  }
  return at;
}

bool is_about_support(const FieldRule& rule, std::string_view message) {
  const std::string_view field = rule.field;
  if (field == "response_format") return has_words(message, "invalid schema");
  if (field == "max_tokens" && !has_words(message, "max_completion_tokens")) return false;
  return rule.is_implicit ||
         std::ranges::any_of(kUnsupportedMarkers, [&](auto sign) { return has_words(message, sign); });
}

}  // namespace

RefusedFields::Keys RefusedFields::keys() const {
  const std::scoped_lock lock(mutex_);
  return keys_;
}

void RefusedFields::add(const Keys& keys) {
  const std::scoped_lock lock(mutex_);
  for (const std::string& key : keys) {
    if (keys_.size() < kMaxRefusedKeys || !has_words(key, "=")) keys_.insert(key);
  }
}

NegotiatedFields::NegotiatedFields(Json fields, const Json& extra, bool implicit_logprobs, RefusedFields& refused)
    : fields_(std::move(fields)), extra_(extra), implicit_logprobs_(implicit_logprobs), refused_(refused) {
  relax_known();
}

Json NegotiatedFields::fields() const {
  Json all = fields_;
  all.merge_patch(extra_);
  if (!all.contains("logprobs")) all.erase("top_logprobs");
  return all;
}

bool NegotiatedFields::relax_for(const ErrorDetail& error) {
  const std::string message = ascii::lower(error.message);
  // The first that is named, since a message may go on to suggest another field, or to quote the whole request.
  const std::string& named = error.param.empty() ? message : error.param;
  const Rule* first = nullptr;
  std::size_t first_at = std::string::npos;
  for (const Rule& rule : kFieldRules) {
    const std::size_t at = std::min(find_word(named, rule.field), find_word(named, rule.alias));
    if (at >= first_at || !may_relax(rule) || !is_about_support(rule, message)) continue;
    first = &rule;
    first_at = at;
  }
  if (first == nullptr) return false;
  learnt_.insert(key_of(*first));
  relax(*first);
  relax_known();
  return true;
}

std::vector<std::string> NegotiatedFields::confirm() {
  std::vector<std::string> notes;
  if (learnt_.empty()) return notes;
  refused_.add(std::exchange(learnt_, {}));
  notes.reserve(relaxed_.size());
  for (const Rule* rule : relaxed_) {
    const bool is_changed = fields_.contains(rule->field);
    notes.push_back(fmt::format("refuses '{}', {}", rule->field, is_changed ? rule->if_changed : rule->if_dropped));
  }
  return notes;
}

bool NegotiatedFields::may_relax(const Rule& rule) const {
  const std::string_view field = rule.field;
  if (!fields_.contains(field) || extra_.contains(field)) return false;
  if (field == "response_format") return fields_.at(field).at("json_schema").at("strict") == true;
  return implicit_logprobs_ || !field.ends_with("logprobs");
}

std::string NegotiatedFields::key_of(const Rule& rule) const {
  if (rule.if_changed == nullptr) return rule.field;
  return fmt::format("{}={}", rule.field, Hasher().add_field(to_text(fields_.at(rule.field))).hex());
}

void NegotiatedFields::relax(const Rule& rule) {
  relaxed_.insert(&rule);
  const std::string field = rule.field;
  Json& value = fields_.at(field);
  if (field == "response_format") {
    value["json_schema"]["strict"] = false;
  } else if (field == "reasoning_effort" && value == "none") {
    value = "low";
  } else if (field == "top_logprobs" && value > kFewTopLogprobs) {
    value = kFewTopLogprobs;
  } else {
    Json dropped = std::move(value);
    fields_.erase(field);
    if (field == "max_tokens") fields_["max_completion_tokens"] = std::move(dropped);
    if (field == "logprobs") fields_.erase("top_logprobs");
    if (field == "top_logprobs") fields_.erase("logprobs");
  }
}

void NegotiatedFields::relax_known() {
  const RefusedFields::Keys known = refused_.keys();
  if (known.empty()) return;
  for (const Rule& rule : kFieldRules) {
    while (may_relax(rule) && known.contains(key_of(rule))) relax(rule);
  }
}

}  // namespace ommat::upstream
