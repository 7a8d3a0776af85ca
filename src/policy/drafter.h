#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "base/token.h"
#include "policy/draft_plan.h"

namespace ommat {

// Guesses an answer's next tokens, by finding its end in some passages or in the answer itself (prompt lookup).
//
// It scores a guess against every token, whether or not that guess was sent to the model. So its chances fall where
// drafts miss, until none is worth a row, and they rise again at no cost.
class Drafter {
 public:
  // A token's bytes, which must outlive the drafter.
  using Spelling = std::function<std::string_view(TokenId)>;

  explicit Drafter(Spelling spelling);

  // Something that the answer may copy. Passages come in reading order, and before the answer.
  void add_passage(std::span<const TokenId> tokens);

  // The answer's next token.
  void see(TokenId token);

  // At most `most` tokens. They start with `forced`, which is what a grammar expects.
  [[nodiscard]] Draft guess(std::span<const TokenId> forced, std::size_t most);

 private:
  // The `length` tokens before the place `next` are the answer's last.
  struct Match {
    std::size_t next;
    std::size_t length;
  };

  struct Reading {
    std::vector<Match> matches;  // by place
    std::size_t bookmark = 0;    // how far the passages have been copied
  };

  // How often one kind of guess has been right of late.
  struct HitRate {
    void count(bool hit);

    double rate = 0;
    double weight = 2;  // of the evidence, in guesses
  };

  struct Prediction {
    TokenId token;
    std::size_t kind;  // among the rates
  };

  [[nodiscard]] std::string_view word_of(TokenId token) const;
  void append(TokenId token);
  [[nodiscard]] Reading after(const Reading& reading, TokenId token) const;
  [[nodiscard]] const Match* best_match(const Reading& reading, bool in_answer) const;
  [[nodiscard]] bool leads_on(const Match& match, bool in_answer) const;
  // At most one from the passages, and one from the answer.
  [[nodiscard]] std::vector<Prediction> predict(const Reading& reading) const;

  Spelling spelling_;
  std::vector<TokenId> text_;  // the passages, each with a mark at its end, and then the answer
  std::size_t answer_start_ = 0;
  std::unordered_map<std::string_view, std::vector<std::uint32_t>> places_;  // in the text, of each word
  Reading reading_;
  std::vector<Prediction> forced_;  // what is still to come of the latest, last first
  std::vector<HitRate> rates_;
};

}  // namespace ommat
