#pragma once

#include <array>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "reports/cascade_summary.h"
#include "reports/writer.h"

namespace ommat {

struct ReportAnswer {
  std::string text;
  FinishReason reason = FinishReason::stop;
  std::optional<ChoiceScores> choice_scores;
  bool is_by_model = true;  // only the model's answers have a probability mass
};

struct ReportRow {
  std::uint64_t key = 0;  // the caller's own number for the item, which the thumbnail callback gets back
  std::string id;
  std::optional<std::string> error;
  std::vector<ReportAnswer> answers;  // one for each of the heading's questions, unless it failed
};

// Counts of answers, to all the prompts together.
struct LabelTotals {
  std::size_t cut = 0;  // ended at the token limit, or in a loop
  std::size_t looped = 0;
  std::size_t scored = 0;    // have probabilities
  std::size_t low_mass = 0;  // scored, and the choices hold little of the probability mass
};

// The page about a label job. Memory is bounded: every row is counted, and only those most worth a look are kept.
class LabelReport {
 public:
  explicit LabelReport(ReportHeading heading);

  // In the source's order.
  void add(const ReportRow& row);

  // Something that was skipped, scaled or assumed.
  void add_note(std::string note) { assumed_.push_back(std::move(note)); }

  void set_cascade(std::optional<CascadeSummary> summary) { cascade_ = std::move(summary); }

  // Call it once. It replaces the file atomically. Stopping `stop` ends only the making of thumbnails: the page is
  // still written.
  void write(const std::filesystem::path& path, const ThumbnailSource& thumbnails, const std::stop_token& stop);

  [[nodiscard]] const LabelTotals& totals() const { return totals_; }

 private:
  // Of the answers to one prompt.
  struct AnswerCounts {
    std::map<std::string, std::size_t> by_answer;
    std::array<std::size_t, kCertaintyBands> by_certainty{};
    std::size_t scored = 0;
    double certainty_sum = 0;
    std::size_t with_mass = 0;
    double mass_sum = 0;
  };

  PageReply count(const ReportAnswer& answer, AnswerCounts& counts);
  [[nodiscard]] PageChart answer_chart(std::size_t prompt) const;
  [[nodiscard]] PageChart certainty_chart(std::size_t prompt) const;
  void describe_answers(std::size_t prompt, PageOverview& page) const;

  ReportWriter writer_;
  std::size_t answered_ = 0;  // items
  std::size_t failed_ = 0;
  LabelTotals totals_;
  std::optional<CascadeSummary> cascade_;
  std::vector<std::string> assumed_;
  std::vector<AnswerCounts> counts_;  // by prompt
};

}  // namespace ommat
