#pragma once

#include <cstddef>
#include <filesystem>
#include <stop_token>
#include <vector>

#include "export/lerobot/language.h"
#include "export/options.h"
#include "export/outcome.h"
#include "tables/row_writer.h"

namespace ommat {

class Dataset;

// The episodes to export, and what a job adds to them.
struct EpisodeChoice {
  std::vector<std::size_t> positions;  // in the dataset, rising; each episode has rows
  std::vector<OutputColumn> answer_columns;
  std::vector<OutputRow> answers;              // one for each position, or none
  std::vector<std::vector<Subtask>> subtasks;  // likewise
};

// Writes at least one episode as a LeRobot v3.0 dataset into an empty folder.
void write_lerobot_dataset(const Dataset& dataset, const EpisodeChoice& choice, const std::filesystem::path& folder,
                           const ExportOptions& options, ExportOutcome& outcome, const std::stop_token& stop);

}  // namespace ommat
