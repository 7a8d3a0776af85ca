#pragma once

#include <cstddef>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace ommat {

// Unicode's NFKC with case folding: one spelling for each letter and digit.
std::string fold_text(std::string_view text);

// The folded words, without punctuation. A number keeps its sign and separators. A symbol is a word of its own, and so
// is each letter of a script that puts no spaces between words.
std::vector<std::string> plain_words(std::string_view text);

// Those words, with a space between them.
std::string plain_text(std::string_view text);

std::wstring code_points(std::string_view text);

// Finds out which of several choices a text means.
class ChoiceReader {
 public:
  explicit ChoiceReader(std::vector<std::string> choices = {});

  [[nodiscard]] const std::vector<std::string>& choices() const { return choices_; }

  // The choice that the whole text spells: "T shirt." and "tshirt" are both t-shirt.
  [[nodiscard]] std::optional<std::size_t> spelled_by(std::string_view text) const;

  // Or else the first that it names, the longest where several start together.
  [[nodiscard]] std::optional<std::size_t> named_in(std::string_view text) const;

 private:
  using Spellings = std::map<std::string, std::size_t, std::less<>>;

  [[nodiscard]] std::optional<std::size_t> first_of(const Spellings& spellings,
                                                    const std::vector<std::string>& words) const;

  std::vector<std::string> choices_;
  Spellings whole_;
  Spellings sure_;
  Spellings doubtful_;  // count only in a text without a sure one: "short" may be no shorts, and "a" no choice A
  std::size_t longest_ = 0;
};

}  // namespace ommat
