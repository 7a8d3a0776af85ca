#include "engine/spellings.h"

#include <algorithm>
#include <map>
#include <set>

#include "base/unicode.h"

namespace ommat {
namespace {

enum class Capitals { none, first, each_word };

// Only the first letters of words change: "DNA test" keeps its capitals.
std::string with_capitals(std::string_view text, Capitals capitals) {
  std::wstring letters = code_points(text);
  for (bool changes = true; wchar_t& letter : letters) {
    if (changes) letter = capitals == Capitals::none ? lower_case(letter) : upper_case(letter);
    changes = capitals == Capitals::each_word && (letter == ' ' || letter == '-');
  }
  return to_utf8(letters);
}

std::set<std::string> variants_of(const std::string& choice) {
  std::string spaced = choice;
  // A hyphen at the start is a minus sign.
  for (std::size_t at = 1; at + 1 < spaced.size(); ++at) {
    if (spaced[at] == '-' || spaced[at] == '_') spaced[at] = ' ';
  }
  std::set<std::string> variants;
  for (const std::string& words : {choice, spaced}) {
    for (const std::string& cased : {words, with_capitals(words, Capitals::none), with_capitals(words, Capitals::first),
                                     with_capitals(words, Capitals::each_word)}) {
      variants.insert(cased);
      if (!cased.ends_with('.')) variants.insert(cased + '.');
    }
  }
  return variants;
}

}  // namespace

std::vector<std::vector<std::string>> spellings_of(std::span<const std::string> choices) {
  std::map<std::string, std::vector<std::size_t>> claims;
  for (std::size_t choice = 0; choice < choices.size(); ++choice) {
    for (const std::string& variant : variants_of(choices[choice])) claims[variant].push_back(choice);
  }
  std::vector<std::vector<std::string>> spellings(choices.size());
  for (auto& [variant, claimants] : claims) {
    // A contested spelling goes to the choice that is written that way, or to none.
    const auto keep_only = [&](std::string_view text) {
      const auto exact =
          std::ranges::find(claimants, text, [&](std::size_t i) -> std::string_view { return choices[i]; });
      if (exact != claimants.end()) claimants = {*exact};
    };
    keep_only(variant);
    if (variant.ends_with('.')) keep_only(std::string_view(variant).substr(0, variant.size() - 1));
    if (claimants.size() != 1) continue;
    spellings[claimants.front()].push_back(variant);
    spellings[claimants.front()].push_back(' ' + variant);
  }
  return spellings;
}

}  // namespace ommat
