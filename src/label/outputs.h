#pragma once

#include <filesystem>
#include <optional>
#include <set>
#include <stop_token>
#include <string>
#include <vector>

#include "label/labeller.h"
#include "label/span_outputs.h"
#include "reports/label_report.h"

namespace ommat {

enum class LabelExport { csv, json_lines };

// What the closing messages report about the rows that were written.
struct LabelTally {
  JobCounts counts;
  LabelTotals answers;
  std::optional<std::string> first_error;
  std::vector<std::string> notices;  // counted
  std::vector<std::string> spans;    // as SpanTally::lines
  std::optional<CascadeSummary> cascade;
  std::optional<std::size_t> markdown_files;
};

// Writes labels.parquet, any spans or Markdown files, the exports and report.html from the journal's results, however
// many it has. An export that is already in `out` is written again. `stop` only skips the thumbnails.
LabelTally write_label_outputs(const Labeller& labeller, const Journal& journal, const std::filesystem::path& out,
                               const std::set<LabelExport>& exports, const std::stop_token& stop);

}  // namespace ommat
