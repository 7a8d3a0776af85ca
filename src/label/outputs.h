#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <set>
#include <stop_token>
#include <string>

#include "label/labeller.h"

namespace ommat {

enum class LabelExport { csv, json_lines };

// What users should hear about the rows that were written.
struct LabelTally {
  JobCounts counts;
  std::int64_t cut = 0;       // answers that ended at the limit of tokens
  std::int64_t scored = 0;    // answers with probabilities
  std::int64_t low_mass = 0;  // those of them whose choices hold little of the model's belief
  std::optional<std::string> first_error;
};

// Writes labels.parquet, the exports and report.html from the journal's results, however many it has. An export that
// is already in `out` is written again. `stop` only spares the making of thumbnails.
LabelTally write_label_outputs(const Labeller& labeller, const Journal& journal, const std::filesystem::path& out,
                               const std::set<LabelExport>& exports, const std::stop_token& stop);

}  // namespace ommat
