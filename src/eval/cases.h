#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <stop_token>
#include <string>
#include <utility>
#include <vector>

#include "base/request.h"
#include "eval/scorer.h"
#include "journal/settings.h"
#include "sources/class_folders.h"
#include "sources/prompt_template.h"
#include "sources/source.h"

namespace ommat {

inline constexpr std::size_t kMaxRunsPerCase = 1'000;
inline constexpr std::size_t kMaxEvalRuns = 1'000'000;

struct CaseOptions {
  Request request;  // all but the user's message and the seed
  std::optional<std::string> prompt;
  std::optional<std::string> expected_column;
  std::optional<ScorerSpec> scorer;  // for cases without their own
  bool free_text = false;            // the choices are looked for in the answer, and not put to the model
  std::optional<std::size_t> limit;  // classes share it evenly
  std::size_t runs = 1;
};

struct EvalCase {
  std::string name;
  std::string prompt;
  std::string expected;
  std::string scorer;
};

// What is asked where there are choices and no prompt.
std::string default_choice_prompt(const std::vector<std::string>& choices);

// Which run of which case a journal's item is.
std::pair<EvalCase, std::size_t> case_and_run(const JobItem& item);

// The content version of such an item, when its media have this one.
std::string case_version(const JobItem& item, const std::string& media_version);

// The labelled cases of a table, of a folder with metadata, or of a folder of class folders.
class EvalCases {
 public:
  // The names that a table's header is likely to have.
  static std::vector<std::string> likely_columns();

  // Reads every case, and throws for the first that could not be asked or scored. `source` must outlive this.
  EvalCases(const Source& source, CaseOptions options, const std::stop_token& stop);

  // Visits an item for each run of each case. Its answer stays valid while its media and its prompt are the same.
  void scan(const ItemVisitor& visit, const std::stop_token& stop) const;

  // Visits each case once, with its item as the source gives it.
  void scan_cases(const std::function<void(const JobItem&, const EvalCase&)>& visit, const std::stop_token& stop) const;

  [[nodiscard]] const Source& source() const { return source_; }
  [[nodiscard]] const Request& request() const { return options_.request; }
  [[nodiscard]] std::size_t runs() const { return options_.runs; }
  [[nodiscard]] const ChoiceReader& classes() const { return classes_; }
  [[nodiscard]] const std::vector<std::string>& notes() const { return notes_; }

  // What all cases have in common, with an empty text where they differ. It has no name.
  [[nodiscard]] const EvalCase& common() const { return common_; }

  // The settings that affect the answers. How answers are scored is not among them.
  [[nodiscard]] Settings settings() const;

 private:
  void find_columns();
  void find_classes(const std::stop_token& stop);
  void take_as_choices(const std::vector<std::string>& names);
  // Empty for an item that has none.
  [[nodiscard]] std::string expected_of(const JobItem& item) const;
  void check_cases(const std::stop_token& stop);
  [[nodiscard]] EvalCase read_case(const JobItem& item) const;
  [[nodiscard]] ScorerSpec default_scorer(const std::string& expected) const;
  // Returns notes about what it skipped.
  std::vector<std::string> for_each_case(const ItemVisitor& visit, const std::stop_token& stop) const;

  const Source& source_;
  CaseOptions options_;
  std::optional<PromptTemplate> prompt_;
  std::optional<std::string> name_column_;
  std::optional<std::string> prompt_column_;
  std::optional<std::string> scorer_column_;
  std::optional<std::vector<std::string>> schema_fields_;   // if the answer is to be an object
  std::optional<ClassFolders> folders_;                     // if no column has the expected answers
  std::map<std::string, std::size_t, std::less<>> quotas_;  // cases to take from each class, if they are classes
  ChoiceReader classes_;
  EvalCase common_;
  std::vector<std::string> notes_;
};

}  // namespace ommat
