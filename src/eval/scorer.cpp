#include "eval/scorer.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "base/ascii.h"
#include "base/error.h"
#include "base/json.h"
#include "base/option.h"
#include "eval/scorer_number.h"
#include "eval/scorer_regex.h"
#include "reports/text.h"

namespace ommat {
namespace {

using ScorerName = std::pair<std::string_view, ScorerSpec::Kind>;

// A kind's first name is its canonical one.
constexpr auto kScorerNames = std::to_array<ScorerName>({
    {"choice", ScorerSpec::Kind::choice},
    {"exact", ScorerSpec::Kind::exact},
    {"exact match", ScorerSpec::Kind::exact},
    {"words", ScorerSpec::Kind::words},
    {"substring", ScorerSpec::Kind::substring},
    {"contains", ScorerSpec::Kind::substring},
    {"regex", ScorerSpec::Kind::regex},
    {"number", ScorerSpec::Kind::number},
    {"json", ScorerSpec::Kind::json},
    {"json field", ScorerSpec::Kind::json},
});

// Allows for floating-point error, by which 1.1 is more than 0.1 from 1.
bool is_within(double found, double expected, double tolerance) {
  return std::abs(found - expected) <= tolerance + 1e-15 * (std::abs(expected) + tolerance);
}

// Punctuation alone has no words, and is taken as it is.
bool is_same_text(std::string_view one, std::string_view other) {
  const std::string plain = plain_text(one);
  return plain.empty() ? ascii::trim(one) == ascii::trim(other) : plain == plain_text(other);
}

std::optional<WrittenNumber> read_expected_number(std::string_view expected) {
  const std::optional<WrittenNumber> number = read_number(expected);
  if (number && number->doubtful_mark == ',') {
    throw bad_input("{} could be {} or {}; write it in one of those ways", in_quotes(expected), number->value,
                    number->value / 1000);
  }
  return number;
}

Scorer make_choice_scorer(std::string_view expected, const ChoiceReader& reader) {
  const std::optional<std::size_t> wanted = reader.spelled_by(expected);
  if (!wanted) {
    throw bad_input("{} is not among the choices {}; fix it, or add it to {}", in_quotes(expected),
                    in_quotes(fmt::to_string(fmt::join(reader.choices(), ", "))), option::kChoices);
  }
  return [wanted, &reader](std::string_view answer) {
    const std::optional<std::size_t> named = reader.named_in(answer);
    return named ? Verdict{named == wanted, reader.choices()[*named]} : Verdict();
  };
}

Scorer make_search_scorer(std::string_view expected, const std::string& edge) {
  const std::string plain = plain_text(expected);
  if (plain.empty()) throw bad_input("{} has no word to look for; use the scorer exact or regex", in_quotes(expected));
  return [wanted = edge + plain + edge, edge](std::string_view answer) {
    return Verdict{(edge + plain_text(answer) + edge).find(wanted) != std::string::npos};
  };
}

Scorer make_number_scorer(const ScorerSpec& spec, std::string_view expected) {
  const std::optional<WrittenNumber> number = read_expected_number(expected);
  if (!number) throw bad_input("{} is no number; write it in digits, without a unit", in_quotes(expected));
  const double tolerance = spec.in_percent ? std::abs(number->value) * spec.tolerance / 100 : spec.tolerance;
  return [wanted = number->value, tolerance](std::string_view answer) {
    const std::optional<double> found = find_number(answer);
    return found ? Verdict{is_within(*found, wanted, tolerance), fmt::to_string(*found)} : Verdict();
  };
}

// Models put JSON in a code fence, or between sentences. Discarded if there is none.
Json json_inside(std::string_view answer) {
  Json whole = json_or_discarded(answer);
  const std::size_t first = answer.find_first_of("{[");
  if (!whole.is_discarded() || first == std::string_view::npos) return whole;
  const std::size_t last = answer.rfind(answer[first] == '{' ? '}' : ']');
  if (last == std::string_view::npos || last < first) return whole;
  return json_or_discarded(answer.substr(first, last + 1 - first));
}

const Json* json_field(const Json& json, std::string_view path) {
  if (path.empty()) return &json;
  if (const auto whole = json.find(path); whole != json.end()) return &*whole;
  const std::string_view step = path.substr(0, path.find('.'));
  path.remove_prefix(std::min(step.size() + 1, path.size()));
  if (const auto member = json.find(step); member != json.end()) return json_field(*member, path);
  const std::optional<std::uint64_t> index = ascii::to_number(step);
  return json.is_array() && index && *index < json.size() ? json_field(json[*index], path) : nullptr;
}

// A table's cell has no type, so a text is read as whatever the answer has in its place.
bool json_matches_text(const Json& found, std::string_view expected) {
  if (found.is_string()) return is_same_text(expected, found.get_ref<const std::string&>());
  if (found.is_number()) {
    const std::optional<WrittenNumber> number = read_number(expected);
    return number && is_within(found.get<double>(), number->value, 0);
  }
  const std::string word = plain_text(expected);
  if (found == true) return word == "true" || word == "yes" || word == "1";
  if (found == false) return word == "false" || word == "no" || word == "0";
  return found.is_null() && word == "null";
}

// An object may have more fields than were expected.
bool json_matches(const Json& found, const Json& expected) {
  if (expected.is_string()) return json_matches_text(found, expected.get_ref<const std::string&>());
  if (expected.is_array()) return found.is_array() && std::ranges::equal(found, expected, json_matches);
  if (!expected.is_object()) return found == expected;
  for (const auto& [key, value] : expected.items()) {
    const auto member = found.find(key);
    if (member == found.end() || !json_matches(*member, value)) return false;
  }
  return found.is_object();
}

Scorer make_json_scorer(const std::string& field, std::string_view expected) {
  read_expected_number(expected);
  const bool is_structured = expected.starts_with('{') || expected.starts_with('[');
  Json wanted = is_structured ? parse_json(expected, "the expected value") : Json(expected);
  return [wanted = std::move(wanted), field](std::string_view answer) {
    const Json json = json_inside(answer);
    const Json* found = json.is_discarded() ? nullptr : json_field(json, field);
    if (found == nullptr) return Verdict();
    Verdict verdict{json_matches(*found, wanted)};
    if (!field.empty()) verdict.read = unquoted_text(*found);
    return verdict;
  };
}

}  // namespace

ScorerSpec ScorerSpec::parse(std::string_view text) {
  const std::size_t colon = std::min(text.find(':'), text.size());
  const auto named = std::ranges::find(kScorerNames, plain_text(text.substr(0, colon)), &ScorerName::first);
  const std::string_view argument = ascii::trim(text.substr(std::min(colon + 1, text.size())));
  if (named != kScorerNames.end()) {
    if (argument.empty() || named->second == Kind::json) return {.kind = named->second, .field = std::string(argument)};
    const std::optional<WrittenNumber> tolerance = read_expected_number(argument);
    if (named->second == Kind::number && tolerance && tolerance->value >= 0) {
      return {.kind = Kind::number, .tolerance = tolerance->value, .in_percent = argument.ends_with('%')};
    }
  }
  throw bad_input(
      "{} is no scorer; give choice, exact, words, substring, regex, number, number:0.5, number:2%, json or json:FIELD",
      in_quotes(text));
}

std::string ScorerSpec::name() const {
  const std::string_view own = std::ranges::find(kScorerNames, kind, &ScorerName::second)->first;
  if (tolerance > 0) return fmt::format("{}:{}{}", own, tolerance, in_percent ? "%" : "");
  return field.empty() ? std::string(own) : fmt::format("{}:{}", own, field);
}

Scorer make_scorer(const ScorerSpec& spec, std::string_view expected, const ChoiceReader& choices) {
  expected = ascii::trim(expected);
  if (expected.empty()) throw bad_input("the expected value is empty; fill it in, or take the case out");
  if (expected.size() > kMaxExpectedBytes) {
    throw bad_input("the expected value has {} bytes, and the limit is {}; shorten it", expected.size(),
                    kMaxExpectedBytes);
  }
  switch (spec.kind) {
    case ScorerSpec::Kind::choice:
      return make_choice_scorer(expected, choices);
    case ScorerSpec::Kind::words:
      return make_search_scorer(expected, " ");
    case ScorerSpec::Kind::substring:
      return make_search_scorer(expected, "");
    case ScorerSpec::Kind::regex:
      return make_regex_scorer(expected);
    case ScorerSpec::Kind::number:
      return make_number_scorer(spec, expected);
    case ScorerSpec::Kind::json:
      return make_json_scorer(spec.field, expected);
    case ScorerSpec::Kind::exact:
      break;
  }
  return [wanted = std::string(expected)](std::string_view answer) { return Verdict{is_same_text(wanted, answer)}; };
}

}  // namespace ommat
