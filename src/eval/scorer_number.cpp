#include "eval/scorer_number.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <string>
#include <utility>
#include <vector>

#include "base/ascii.h"
#include "eval/scorer_text.h"

namespace ommat {
namespace {

std::size_t leading_digits(std::string_view text) {
  return std::min(text.find_first_not_of("0123456789"), text.size());
}

bool is_lower_letter(char c) { return c >= 'a' && c <= 'z'; }

// Takes `prefix` off the front of `text`, if it is there.
bool take_prefix(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

std::string_view take_digits(std::string_view& text) {
  const std::string_view digits = text.substr(0, leading_digits(text));
  text.remove_prefix(digits.size());
  return digits;
}

bool take_currency(std::string_view& text) {
  constexpr std::array kSigns = {"$", "\u20AC", "\u00A3", "\u00A5", "\u20B9"};
  return std::ranges::any_of(kSigns, [&](const char* sign) { return take_prefix(text, sign); });
}

// Whether one of `marks` comes next, and then a digit.
bool mark_follows(std::string_view text, std::string_view marks) {
  return !text.empty() && marks.find(text.front()) != std::string_view::npos && leading_digits(text.substr(1)) > 0;
}

// Digits, in groups of three or not, with decimals and an exponent.
std::optional<WrittenNumber> take_decimal(std::string_view& text) {
  WrittenNumber number;
  std::string plain(take_digits(text));
  std::string_view decimal_marks = plain.empty() ? "." : ".,";
  if (!plain.empty() && plain.size() <= 3 && plain.front() != '0' && mark_follows(text, ",. '")) {
    const char mark = text.front();
    std::string_view rest = text;
    std::string groups;
    while (rest.starts_with(mark) && leading_digits(rest.substr(1)) == 3) {
      rest.remove_prefix(1);
      groups += take_digits(rest);
    }
    const bool is_decimal_mark = mark == ',' || mark == '.';
    const std::string_view other = mark == ',' ? "." : ",";
    if (is_decimal_mark && groups.size() == 3 && !mark_follows(rest, other)) number.doubtful_mark = mark;
    if (!groups.empty() && number.doubtful_mark != '.') {
      plain += groups;
      text = rest;
      if (is_decimal_mark) decimal_marks = other;
    }
  }
  if (mark_follows(text, decimal_marks)) {
    if (number.doubtful_mark == 0) number.decimal_mark = text.front();
    text.remove_prefix(1);
    plain.append(".").append(take_digits(text));
  }
  if (mark_follows(text, "e") || (text.starts_with('e') && mark_follows(text.substr(1), "+-"))) {
    const std::size_t size = 2 + leading_digits(text.substr(2));
    plain += text.substr(0, size);
    text.remove_prefix(size);
  }
  const std::optional<double> value = ascii::to_number<double>(plain);
  if (!value) return std::nullopt;
  number.value = *value;
  return number;
}

// "/4", but no part of a date.
std::optional<double> take_denominator(std::string_view& text) {
  if (!mark_follows(text, "/")) return std::nullopt;
  std::string_view rest = text.substr(1);
  const double denominator = ascii::to_number<double>(take_digits(rest)).value_or(0);
  if (denominator == 0 || mark_follows(rest, "/")) return std::nullopt;
  text = rest;
  return denominator;
}

constexpr std::array<std::pair<std::string_view, double>, 5> kScaleWords = {
    {{"dozen", 12}, {"hundred", 1e2}, {"thousand", 1e3}, {"million", 1e6}, {"billion", 1e9}}};

std::optional<WrittenNumber> take_number(std::string_view& text) {
  bool negative = take_prefix(text, "-");
  if (!negative) take_prefix(text, "+");
  if (take_currency(text)) {
    take_prefix(text, " ");
    negative = negative || take_prefix(text, "-");
  }
  if (leading_digits(text) == 0 && !mark_follows(text, ".")) return std::nullopt;
  std::optional<WrittenNumber> number = take_decimal(text);
  if (!number) return std::nullopt;

  if (const std::optional<double> denominator = take_denominator(text)) {
    number->value /= *denominator;
  } else if (mark_follows(text, " ")) {
    std::string_view rest = text.substr(1);
    const double numerator = ascii::to_number<double>(take_digits(rest)).value_or(0);
    if (const std::optional<double> under = take_denominator(rest); under && numerator < *under) {
      number->value += numerator / *under;
      text = rest;
    }
  }
  for (const auto& [word, scale] : kScaleWords) {
    if (std::string_view rest = text; take_prefix(rest, " ") && take_prefix(rest, word)) {
      number->value *= scale;
      text = rest;
    }
  }
  if (negative) number->value = -number->value;
  return std::isfinite(number->value) ? number : std::nullopt;
}

// Folded by itself, "1½" would become 11/2, and "5²" 52.
std::string fold_numbers(std::string_view text) {
  std::string spaced;
  for (std::size_t at = 0; at < text.size(); ++at) {
    if (at > 0 && leading_digits(text.substr(at - 1, 1)) == 1) {
      for (const char* raised : {"\u00BC", "\u00BD", "\u00BE", "\u2153", "\u2154", "\u00B2", "\u00B3"}) {
        if (text.substr(at).starts_with(raised)) spaced += ' ';
      }
    }
    spaced += text[at];
  }
  return fold_text(spaced);
}

std::optional<double> first_in_digits(std::string_view text) {
  for (std::size_t at = 0; at < text.size(); ++at) {
    // The digits of "B12" are part of a name, and the dash of "A-4" is no sign.
    if (at > 0 && (is_lower_letter(text[at - 1]) || leading_digits(text.substr(at - 1, 1)) == 1)) continue;
    std::string_view rest = text.substr(at);
    if (const std::optional<WrittenNumber> number = take_number(rest)) return number->value;
  }
  return std::nullopt;
}

std::optional<double> small_number_word(std::string_view word) {
  constexpr std::array<std::string_view, 28> kWords = {
      "zero",   "one",    "two",    "three",    "four",     "five",    "six",     "seven",     "eight",    "nine",
      "ten",    "eleven", "twelve", "thirteen", "fourteen", "fifteen", "sixteen", "seventeen", "eighteen", "nineteen",
      "twenty", "thirty", "forty",  "fifty",    "sixty",    "seventy", "eighty",  "ninety"};
  const auto index = std::ranges::find(kWords, word) - kWords.begin();
  if (index == std::ssize(kWords)) return std::nullopt;
  return static_cast<double>(index <= 20 ? index : (index - 18) * 10);
}

std::optional<double> first_in_words(const std::vector<std::string>& words) {
  double total = 0;
  double group = 0;       // below a thousand
  double next_below = 0;  // only a word below this continues the number: "twenty one", but not "one two"
  bool started = false;
  double sign = 1;
  for (const std::string& word : words) {
    const std::optional<double> small = small_number_word(word);
    const auto scale = std::ranges::find(kScaleWords, word, &std::pair<std::string_view, double>::first);
    if (small && (!started || *small < next_below)) {
      group += *small;
      next_below = *small >= 20 ? 10 : 0;
    } else if (scale != kScaleWords.end()) {
      group = std::max(group, 1.0) * scale->second;
      if (scale->second >= 1e3) total += std::exchange(group, 0);
      next_below = scale->second >= 100 ? 100 : 0;
    } else if (!started) {
      sign = word == "minus" || word == "negative" ? -1 : 1;
      continue;
    } else if (word != "and" || next_below != 100) {
      break;
    }
    started = true;
  }
  return started ? std::optional(sign * (total + group)) : std::nullopt;
}

std::optional<double> first_number(std::string_view text) {
  if (const std::optional<double> digits = first_in_digits(text)) return digits;
  return first_in_words(plain_words(text));
}

}  // namespace

std::optional<WrittenNumber> read_number(std::string_view text) {
  const std::string folded = fold_numbers(text);
  std::string_view rest = ascii::trim(folded);
  // Accountants put a loss in brackets.
  const bool in_brackets = rest.starts_with('(') && rest.ends_with(')');
  if (in_brackets) rest = rest.substr(1, rest.size() - 2);
  std::optional<WrittenNumber> number = take_number(rest);
  rest = ascii::trim(rest);
  if (!take_currency(rest)) take_prefix(rest, "%");
  if (!number || !rest.empty()) return std::nullopt;
  if (in_brackets) number->value = -std::abs(number->value);
  return number;
}

std::optional<double> find_number(std::string_view answer) {
  const std::string folded = fold_numbers(answer);
  for (const std::string_view lead : {"answer", "="}) {
    const std::size_t at = folded.rfind(lead);
    if (at == std::string::npos) continue;
    if (const std::optional<double> number = first_number(std::string_view(folded).substr(at))) return number;
  }
  if (const std::optional<double> number = first_number(folded)) return number;
  const auto is_nothing = [](const std::string& word) { return word == "no" || word == "none"; };
  return std::ranges::any_of(plain_words(folded), is_nothing) ? std::optional(0.0) : std::nullopt;
}

}  // namespace ommat
