#pragma once

#include <array>
#include <map>
#include <optional>
#include <string>

#include "reports/writer.h"

namespace ommat {

struct ReportRow {
  std::uint64_t key = 0;  // the caller's own number for the item, which the thumbnail callback gets back
  std::string id;
  std::string prompt;  // leave it empty where the heading has the only prompt
  std::string answer;
  FinishReason reason = FinishReason::stop;
  std::optional<std::string> error;
  std::optional<ChoiceScores> choice_scores;
};

// Counts of rows.
struct LabelTotals {
  std::size_t answered = 0;
  std::size_t failed = 0;
  std::size_t cut = 0;       // ended at the token limit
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

  // Call it once. It replaces the file atomically. Stopping `stop` ends only the making of thumbnails: the page is
  // still written.
  void write(const std::filesystem::path& path, const ThumbnailSource& thumbnails, const std::stop_token& stop);

  [[nodiscard]] const LabelTotals& totals() const { return totals_; }

 private:
  [[nodiscard]] PageChart answer_chart() const;
  [[nodiscard]] PageChart certainty_chart() const;

  ReportWriter writer_;
  LabelTotals totals_;
  std::vector<std::string> assumed_;
  std::map<std::string, std::size_t> counts_;
  std::array<std::size_t, kCertaintyBands> bands_{};
  double certainty_sum_ = 0;
  double mass_sum_ = 0;
};

}  // namespace ommat
