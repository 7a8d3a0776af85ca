#pragma once

#include <cmath>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "base/random.h"
#include "text/grammar.h"

namespace ommat::testing {

inline std::vector<TokenId> allowed_by(Constraint& constraint, std::size_t logit_count) {
  std::vector<float> logits(logit_count);
  constraint.mask(logits);
  std::vector<TokenId> allowed;
  for (std::size_t id = 0; id < logits.size(); ++id) {
    if (std::isfinite(logits[id])) allowed.push_back(static_cast<TokenId>(id));
  }
  return allowed;
}

// Whether the mask lets `text` through, and then the end.
inline bool admits(const Grammar& grammar, const Tokenizer& tokenizer, std::string_view text, TokenId end) {
  const auto constraint = grammar.start();
  std::vector<TokenId> tokens = tokenizer.encode(text);
  tokens.push_back(end);
  for (const TokenId token : tokens) {
    std::vector<float> logits(tokenizer.size());
    constraint->mask(logits);
    if (!std::isfinite(logits[token])) return false;
    constraint->accept(token);
  }
  return true;
}

// Random tokens under the mask, up to `end`. It leans towards what closes a JSON value, so that walks are short.
inline std::vector<TokenId> walk(const Grammar& grammar, const Tokenizer& tokenizer, TokenId end, Random& random) {
  const auto constraint = grammar.start();
  for (std::vector<TokenId> tokens;;) {
    const std::vector<TokenId> allowed = allowed_by(*constraint, tokenizer.size());
    std::vector<TokenId> closers;
    for (const TokenId id : allowed) {
      if (id == end || tokenizer.bytes(id).find_first_of("\",]}") != std::string_view::npos) closers.push_back(id);
    }
    const std::vector<TokenId>& pool = !closers.empty() && random.below(3) == 0 ? closers : allowed;
    if (pool.empty()) throw std::logic_error("the mask allows nothing");
    const TokenId token = pool[random.below(pool.size())];
    if (token == end) return tokens;
    constraint->accept(token);
    tokens.push_back(token);
  }
}

}  // namespace ommat::testing
