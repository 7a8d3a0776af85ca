#pragma once

#include <array>
#include <cstddef>
#include <string_view>
#include <vector>

#include "base/token.h"

namespace ommat {

// Tells when an answer has fallen into a loop: its end is one run of tokens, repeated exactly.
class LoopDetector {
 public:
  static constexpr std::size_t kMaxPeriod = 512;
  static constexpr std::size_t kMinRepeats = 8;
  static constexpr std::size_t kMinTokens = 512;  // after the first of the repeats
  // An empty form has many equal rows, but no page has more than this.
  static constexpr std::size_t kMaxEqualRows = 200;

  // Takes the next token and its spelling. True if the answer now loops.
  bool add(TokenId token, std::string_view bytes, bool is_special);

 private:
  [[nodiscard]] std::size_t rows_ended_by(std::string_view bytes, bool is_special);
  [[nodiscard]] std::size_t rows_in_last(std::size_t tokens) const;

  std::vector<TokenId> tokens_;
  std::vector<std::size_t> rows_ = {0};                // that the first N tokens end
  std::array<std::size_t, kMaxPeriod + 1> matched_{};  // by period: how many tokens in a row equal the one so far back
  bool is_in_row_ = false;
};

}  // namespace ommat
