#include "policy/loop_detector.h"

#include <algorithm>

namespace ommat {

bool LoopDetector::add(TokenId token, std::string_view bytes, bool is_special) {
  const std::size_t before = tokens_.size();
  tokens_.push_back(token);
  rows_.push_back(rows_.back() + rows_ended_by(bytes, is_special));

  bool loops = false;
  for (std::size_t period = 1; period <= std::min(before, kMaxPeriod); ++period) {
    std::size_t& matched = matched_[period];
    matched = tokens_[before - period] == token ? matched + 1 : 0;
    if (matched < std::max(kMinTokens, (kMinRepeats - 1) * period)) continue;
    loops = loops || rows_in_last(period) == 0 || rows_in_last(matched + period) > kMaxEqualRows;
  }
  return loops;
}

// A row is one of a DocTags table, or a line that ends in neither a sentence's end nor a DocTags element's.
std::size_t LoopDetector::rows_ended_by(std::string_view bytes, bool is_special) {
  if (is_special) {
    is_in_row_ = false;
    return bytes == "<nl>" ? 1 : 0;
  }
  std::size_t rows = 0;
  for (const char c : bytes) {
    if (c == '\n' && is_in_row_) ++rows;
    if (c != ' ' && c != '\r') is_in_row_ = c != '\n' && c != '.' && c != '!' && c != '?';
  }
  return rows;
}

std::size_t LoopDetector::rows_in_last(std::size_t tokens) const {
  return rows_.back() - rows_[tokens_.size() - tokens];
}

}  // namespace ommat
