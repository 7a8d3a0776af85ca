#pragma once

#include <cstddef>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/unicode.h"

namespace ommat {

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
  Spellings doubtful_;  // used only if no sure one is found: "short" need not mean shorts, nor "a" the choice A
  std::size_t longest_ = 0;
};

}  // namespace ommat
