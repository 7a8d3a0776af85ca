#pragma once

#include <cstddef>
#include <memory>
#include <mutex>
#include <string_view>
#include <vector>

#include "base/request.h"
#include "base/token.h"
#include "base/units.h"
#include "text/schema.h"
#include "text/tokenizer.h"

struct ommat_grammar;
struct ommat_grammars;

namespace ommat {

inline constexpr std::size_t kMaxGrammarBytes = 1 * kMiB;

// The texts that an answer may be. Cheap to copy, and any number of threads may use it at once.
class Grammar {
 public:
  // Its mask() allows an end token exactly when the text so far is complete, and no other special token unless the
  // grammar names it. mask() and accept() throw when they pass the limits on work. Its forced() expects
  // JSON's optional spaces to go on as they have so far.
  [[nodiscard]] std::unique_ptr<Constraint> start() const;

 private:
  friend class Grammars;
  class Matcher;

  Grammar() = default;

  std::shared_ptr<const ommat_grammar> start_;
  const Tokenizer* tokenizer_ = nullptr;
  std::size_t vocabulary_size_ = 0;
  std::vector<TokenId> end_tokens_;
};

// Compiles grammars for one vocabulary. Any number of threads may use it at once.
class Grammars {
 public:
  // `tokenizer` outlives this. The first grammar builds the token trie, so start-up does not.
  Grammars(const Tokenizer& tokenizer, std::vector<TokenId> end_tokens);

  // These throw Fault::bad_input, and name what is invalid or unsupported.
  [[nodiscard]] Grammar json_schema(std::string_view schema) const;
  [[nodiscard]] Grammar lark(std::string_view source) const;

 private:
  [[nodiscard]] const ommat_grammars* compiler() const;
  [[nodiscard]] Grammar compile(std::string_view source, std::string_view name) const;

  const Tokenizer& tokenizer_;
  std::vector<TokenId> end_tokens_;
  mutable std::mutex mutex_;
  mutable std::shared_ptr<const ommat_grammars> compiler_;
};

}  // namespace ommat
