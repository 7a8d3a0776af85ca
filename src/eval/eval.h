#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "eval/cases.h"
#include "journal/runner.h"
#include "policy/pass_rates.h"
#include "reports/cascade_summary.h"

namespace ommat {

struct RunResult {
  std::size_t run = 0;
  Outcome outcome = Outcome::error;
  std::optional<std::string> answer;
  std::optional<std::string> read;  // see Verdict
  std::optional<std::string> error;
  std::optional<ChoiceScores> choice_scores;
  bool is_cut = false;
  std::size_t prompt_tokens = 0;
  std::size_t completion_tokens = 0;
  bool is_by_embedding = false;
};

// What a journal keeps of a run that has an answer.
std::string run_as_result(const RunResult& run);

enum class Change { none, fixed, broken };

struct CaseResult {
  EvalCase asked;
  std::int64_t position = 0;                  // of its first run in the journal
  std::optional<std::size_t> expected_class;  // if it is scored by choice
  std::vector<RunResult> runs;
  Notices notices;
  Tally tally;
  Change change = Change::none;
};

// An earlier result, by the cases' names.
struct Baseline {
  std::string folder;
  std::map<std::string, Tally> cases;
};

// The mean of the rates of some cases.
struct MeanRate {
  void add(const Tally& tally);
  [[nodiscard]] std::optional<Rate> rate() const;

  double sum = 0;
  std::size_t cases = 0;
};

// Of the cases that both results judged. One is fixed if its own rate rose, and broken if that fell.
struct Comparison {
  std::string baseline;
  std::vector<std::string> fixed;
  std::vector<std::string> broken;
  std::size_t unchanged = 0;
  std::size_t unmatched = 0;  // judged in only one of the two
  MeanRate before;
  MeanRate after;

  [[nodiscard]] double p_value() const { return sign_test(fixed.size(), broken.size()); }
  [[nodiscard]] bool could_be_chance() const { return p_value() >= 0.05; }
  // "better (p = 0.004)" or "could be chance (p = 0.51)".
  [[nodiscard]] std::string verdict() const;
};

struct ClassResult {
  std::string name;
  MeanRate rate;
  std::vector<std::size_t> answered;  // runs that named each class, and last those that named none
};

// Means over the cases with an answer, each with all its runs.
struct CaseCost {
  double prompt_tokens = 0;
  double completion_tokens = 0;
  std::optional<double> seconds;  // wall-clock time, with many cases in flight and without loading the model
};

struct EvalSummary {
  Settings settings;
  std::size_t runs_per_case = 1;
  std::size_t unfinished = 0;  // this and the next two count runs
  std::size_t cut = 0;
  std::size_t low_mass = 0;
  bool are_choices_named = true;  // in the prompts of those
  PassRates::Summary rates;
  std::vector<std::string> flaky;
  std::optional<std::string> first_error;
  std::vector<std::string> notices;  // counted
  std::optional<CascadeSummary> cascade;
  std::vector<ClassResult> classes;  // empty unless a case is scored by choice
  CaseCost cost;
  std::optional<Comparison> comparison;
};

// Asks for the runs that the journal has no answer to. It keeps answers and not verdicts.
void ask_cases(Journal& journal, const EvalCases& cases, std::uint64_t seed, const Submit& submit,
               const RunOptions& options, const std::stop_token& stop);

// Scores the journal's answers against the cases as they were last listed.
EvalSummary score_cases(const Journal& journal, const EvalCases& cases, const std::optional<Baseline>& baseline,
                        const std::function<void(const CaseResult&)>& visit);

}  // namespace ommat
