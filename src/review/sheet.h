#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "journal/checks.h"
#include "label/labeller.h"
#include "policy/questions.h"

namespace ommat {

// An answer's number on its sheet. The choices come first, in their order.
using AnswerNumber = std::int32_t;
inline constexpr AnswerNumber kNoAnswer = -1;

// What a model or the learner says about an item.
struct Guess {
  AnswerNumber answer = kNoAnswer;
  AnswerNumber second = kNoAnswer;  // none if there are no probabilities
  float probability = 1;
  float second_probability = 0;

  [[nodiscard]] static Guess of(std::span<const float> probabilities);

  bool operator==(const Guess&) const = default;
};

// All that is said about one item.
struct SheetRow {
  std::uint64_t key = 0;  // a hash of the item's id, for random draws
  Guess own;              // the job's; none for an item that failed or is pending
  Guess learned;
  AnswerNumber given = kNoAnswer;  // the label that the source has for it
  AnswerNumber check = kNoAnswer;
  CheckKind kind = CheckKind::look;
  bool is_own_by_embedding = false;
  bool is_cut = false;

  [[nodiscard]] bool is_checked() const { return check != kNoAnswer; }
  [[nodiscard]] bool is_audited() const { return is_checked() && kind == CheckKind::audit; }
  [[nodiscard]] bool is_corrected() const { return is_checked() && check != own.answer; }
  [[nodiscard]] bool teaches() const { return is_checked() && kind != CheckKind::audit; }
  [[nodiscard]] bool is_relearned() const { return !is_checked() && guess().answer != own.answer; }

  // The label that the item came with, as long as nobody has looked at it.
  [[nodiscard]] AnswerNumber unseen_label() const {
    return !is_checked() ? given : (kind == CheckKind::import ? check : kNoAnswer);
  }

  [[nodiscard]] const Guess& guess() const { return learned.answer != kNoAnswer ? learned : own; }
  [[nodiscard]] AnswerNumber answer() const { return is_checked() ? check : guess().answer; }
  [[nodiscard]] AnsweredBy answered_by() const;
};

struct SheetTotals {
  std::size_t checked = 0;
  std::size_t corrected = 0;  // checked, with another answer than the job's
  std::size_t relearned = 0;  // unchecked, with another answer than the job's
  std::size_t failed = 0;     // without an answer, pending items among them
  Audit audit;
};

// The answers to one prompt, with a row for each position of the job's journal.
class Sheet {
 public:
  Sheet(const std::vector<std::string>& choices, std::size_t items);
  Sheet(Sheet&&) noexcept = default;  // a copy's numbers would point into this one

  [[nodiscard]] std::size_t choices() const { return choices_; }
  [[nodiscard]] const std::string& text_of(AnswerNumber answer) const;
  // Gives a new answer the next number.
  AnswerNumber number_of(std::string_view answer);

  [[nodiscard]] SheetRow& operator[](std::int64_t position) { return rows_.at(static_cast<std::size_t>(position)); }
  [[nodiscard]] const SheetRow& operator[](std::int64_t position) const {
    return rows_.at(static_cast<std::size_t>(position));
  }
  [[nodiscard]] std::int64_t size() const { return std::ssize(rows_); }

  [[nodiscard]] SheetTotals totals() const;
  // How many items have each answer.
  [[nodiscard]] std::vector<std::size_t> counts() const;

  // The positions of unseen labels that are probably wrong, the likeliest first.
  [[nodiscard]] std::vector<std::int64_t> suspects() const;
  // Takes the learner's ranking. Until then, suspects are the labels that the job's own answers contradict.
  void rank_suspects(std::vector<std::int64_t> positions) { ranked_suspects_ = std::move(positions); }

  // Those suspects, and then the unchecked items that teach the most.
  [[nodiscard]] std::vector<std::int64_t> worth_a_look(std::size_t count) const;
  // Unchecked items in a random order, which stays the same as they are checked.
  [[nodiscard]] std::vector<std::int64_t> audit_sample(std::size_t count) const;

 private:
  std::size_t choices_;
  std::deque<std::string> answers_;
  std::unordered_map<std::string_view, AnswerNumber> numbers_;
  std::vector<SheetRow> rows_;
  std::optional<std::vector<std::int64_t>> ranked_suspects_;
};

}  // namespace ommat
