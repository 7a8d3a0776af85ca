#pragma once

#include <filesystem>
#include <string_view>
#include <vector>

#include "text/tokenizer.h"

namespace ommat {

// Spells a text as SigLIP was trained on it: in lower case, ended, and padded to the tower's length.
class CaptionTokenizer {
 public:
  CaptionTokenizer(const std::filesystem::path& folder, std::size_t length, std::size_t vocabulary);

  // Throws if the text is empty, not UTF-8 or too long.
  [[nodiscard]] std::vector<TokenId> encode(std::string_view text) const;

 private:
  Tokenizer tokenizer_;
  std::size_t length_;
  bool lowers_case_ = true;
  TokenId end_ = 0;
  TokenId padding_ = 0;
};

}  // namespace ommat
