#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/token.h"

struct ommat_tokenizer;

namespace ommat {

// A checkpoint's tokenizer.json. Any number of threads may use it at once.
class Tokenizer {
 public:
  // `name` says in an error whose file it is.
  Tokenizer(std::string_view tokenizer_json, std::string_view name);

  // Special tokens spelled in `prompt` are recognised, except in text that went through quote(). Adds no BOS, and
  // ignores the file's truncation and padding.
  [[nodiscard]] std::vector<TokenId> encode(std::string_view prompt) const;

  // Hides every spelling of a special token, and every piece of one that neighbouring text could complete. The result
  // may pass through a chat template, and encode() reads it as the original characters. Quote a text only once.
  [[nodiscard]] std::string quote(std::string_view users_text) const;

  [[nodiscard]] std::optional<TokenId> find(std::string_view token) const;

  // What a token stands for, which may be part of a character. A special token gives its spelling, and an id beyond
  // the vocabulary gives "".
  [[nodiscard]] std::string_view bytes(TokenId id) const;
  [[nodiscard]] bool is_special(TokenId id) const;

  // One more than the highest id.
  [[nodiscard]] std::size_t size() const;

  // What the file's post-processor puts before a plain text (BOS), for models with no chat template.
  [[nodiscard]] const std::vector<TokenId>& leading_tokens() const { return leading_tokens_; }

 private:
  friend class Grammars;

  std::string name_;
  std::unique_ptr<ommat_tokenizer, void (*)(ommat_tokenizer*)> handle_;
  std::vector<TokenId> leading_tokens_;
};

}  // namespace ommat
