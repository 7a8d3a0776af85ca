#include "review/sheet.h"

#include <algorithm>
#include <functional>

namespace ommat {
namespace {

// Random draws depend on the ids alone, so every command and the page agree on them.
constexpr std::uint64_t kReviewSeed = 0;

using DrawRule = std::vector<std::size_t> (*)(std::span<const Candidate>, std::size_t, std::uint64_t);

// From the unchecked items that have an answer.
std::vector<std::int64_t> draw_unchecked(const Sheet& sheet, DrawRule rule, std::size_t count) {
  std::vector<Candidate> candidates;
  std::vector<std::int64_t> positions;
  for (std::int64_t position = 0; position < sheet.size(); ++position) {
    const SheetRow& row = sheet[position];
    if (row.is_checked() || row.answer() == kNoAnswer) continue;
    candidates.push_back({row.key, row.is_cut ? 0 : row.guess().probability - row.guess().second_probability});
    positions.push_back(position);
  }
  std::vector<std::int64_t> drawn;
  for (const std::size_t place : rule(candidates, count, kReviewSeed)) drawn.push_back(positions[place]);
  return drawn;
}

}  // namespace

Guess Guess::of(std::span<const float> probabilities) {
  Guess guess{.probability = -1, .second_probability = -1};
  for (AnswerNumber answer = 0; answer < std::ssize(probabilities); ++answer) {
    const float probability = probabilities[static_cast<std::size_t>(answer)];
    if (probability > guess.probability) {
      guess = {answer, guess.answer, probability, guess.probability};
    } else if (probability > guess.second_probability) {
      guess.second = answer;
      guess.second_probability = probability;
    }
  }
  guess.second_probability = std::max(0.0F, guess.second_probability);
  return guess;
}

AnsweredBy SheetRow::answered_by() const {
  if (is_checked()) return AnsweredBy::person;
  return learned.answer != kNoAnswer || is_own_by_embedding ? AnsweredBy::embedding : AnsweredBy::model;
}

Sheet::Sheet(const std::vector<std::string>& choices, std::size_t items) : choices_(choices.size()), rows_(items) {
  for (const std::string& choice : choices) number_of(choice);
}

const std::string& Sheet::text_of(AnswerNumber answer) const { return answers_.at(static_cast<std::size_t>(answer)); }

AnswerNumber Sheet::number_of(std::string_view answer) {
  if (const auto known = numbers_.find(answer); known != numbers_.end()) return known->second;
  const auto number = static_cast<AnswerNumber>(answers_.size());
  numbers_.emplace(answers_.emplace_back(answer), number);
  return number;
}

SheetTotals Sheet::totals() const {
  SheetTotals totals;
  for (const SheetRow& row : rows_) {
    totals.checked += row.is_checked() ? 1 : 0;
    totals.corrected += row.is_corrected() ? 1 : 0;
    totals.relearned += row.is_relearned() ? 1 : 0;
    totals.failed += row.answer() == kNoAnswer ? 1 : 0;
    // The learner never sees these checks, so they test its latest answers however long ago they were made.
    totals.audit.sampled += row.is_audited() ? 1 : 0;
    totals.audit.sampled_matches += row.is_audited() && row.check == row.guess().answer ? 1 : 0;
  }
  totals.audit.items = rows_.size() - totals.failed;
  totals.audit.known = totals.audit.known_matches = totals.checked;
  return totals;
}

std::vector<std::size_t> Sheet::counts() const {
  std::vector<std::size_t> counts(answers_.size());
  for (const SheetRow& row : rows_) {
    if (row.answer() != kNoAnswer) ++counts[static_cast<std::size_t>(row.answer())];
  }
  return counts;
}

std::vector<std::int64_t> Sheet::suspects() const {
  const auto is_unseen = [this](std::int64_t position) { return (*this)[position].unseen_label() != kNoAnswer; };
  std::vector<std::int64_t> positions;
  if (ranked_suspects_) {
    std::ranges::copy_if(*ranked_suspects_, std::back_inserter(positions), is_unseen);
    return positions;
  }
  for (std::int64_t position = 0; position < size(); ++position) {
    const SheetRow& row = (*this)[position];
    if (is_unseen(position) && row.own.answer != kNoAnswer && row.own.answer != row.unseen_label()) {
      positions.push_back(position);
    }
  }
  std::ranges::stable_sort(positions, std::greater(), [this](std::int64_t position) {
    const SheetRow& row = (*this)[position];
    return row.own.probability - (row.own.second == row.unseen_label() ? row.own.second_probability : 0);
  });
  return positions;
}

std::vector<std::int64_t> Sheet::worth_a_look(std::size_t count) const {
  std::vector<std::int64_t> positions = suspects();
  positions.resize(std::min(count, positions.size()));
  std::vector<std::int64_t> taken = positions;
  std::ranges::sort(taken);
  for (const std::int64_t position : draw_unchecked(*this, choose_questions, count)) {
    if (positions.size() < count && !std::ranges::binary_search(taken, position)) positions.push_back(position);
  }
  return positions;
}

std::vector<std::int64_t> Sheet::audit_sample(std::size_t count) const {
  return draw_unchecked(*this, choose_audit, count);
}

}  // namespace ommat
