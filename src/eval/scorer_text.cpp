#include "eval/scorer_text.h"

#include <algorithm>

#include "base/ascii.h"

namespace ommat {

ChoiceReader::ChoiceReader(std::vector<std::string> choices) : choices_(std::move(choices)) {
  for (std::size_t index = 0; index < choices_.size(); ++index) {
    const std::string spelling = compact_text(choices_[index]);
    if (spelling.empty()) continue;
    whole_.emplace(spelling, index);
    (spelling == "a" || spelling == "i" ? doubtful_ : sure_).emplace(spelling, index);
    longest_ = std::max(longest_, spelling.size() + 2);
  }
  for (const auto& [spelling, index] : whole_) {
    if (spelling.size() < 3) continue;
    const std::string stem = spelling.substr(0, spelling.size() - 1);
    sure_.emplace(spelling + "s", index);
    if (std::string_view("hosxz").find(spelling.back()) != std::string_view::npos)
      sure_.emplace(spelling + "es", index);
    if (spelling.ends_with('y')) sure_.emplace(stem + "ies", index);
    if (spelling.ends_with('s') && stem.size() >= 3) doubtful_.emplace(stem, index);
  }
}

std::optional<std::size_t> ChoiceReader::spelled_by(std::string_view text) const {
  const auto same = std::ranges::find(choices_, ascii::trim(text));
  if (same != choices_.end()) return static_cast<std::size_t>(same - choices_.begin());
  const auto found = whole_.find(compact_text(text));
  return found == whole_.end() ? std::nullopt : std::optional(found->second);
}

std::optional<std::size_t> ChoiceReader::named_in(std::string_view text) const {
  if (const auto whole = spelled_by(text)) return whole;
  const std::vector<std::string> words = plain_words(text);
  // In "A) not B", the A is no article.
  const std::string_view opening = ascii::trim(text, " \t\r\n(*");
  if (opening.size() > 1 && std::string_view(".):*\n").find(opening[1]) != std::string_view::npos && !words.empty()) {
    if (const auto letter = whole_.find(words.front()); letter != whole_.end()) return letter->second;
  }
  const std::optional<std::size_t> sure = first_of(sure_, words);
  return sure ? sure : first_of(doubtful_, words);
}

std::optional<std::size_t> ChoiceReader::first_of(const Spellings& spellings,
                                                  const std::vector<std::string>& words) const {
  std::optional<std::size_t> choice;
  for (std::size_t first = 0; first < words.size() && !choice; ++first) {
    std::string spelling;
    for (std::size_t last = first; last < words.size() && spelling.size() < longest_; ++last) {
      append_word(spelling, words[last]);
      if (const auto found = spellings.find(spelling); found != spellings.end()) choice = found->second;
    }
  }
  return choice;
}

}  // namespace ommat
