#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <set>
#include <stop_token>
#include <string>

#include "journal/shards.h"
#include "label/labeller.h"
#include "label/outputs.h"

namespace ommat {

struct LabelOptions {
  std::filesystem::path out;
  std::set<LabelExport> exports;
  bool retry_failed = false;
  std::optional<Shard> shard;
  RunOptions run;

  // Called only if something is left to ask. It may be called again, and must give the same backend.
  std::function<Backend&()> backend;
  // The model's settings as far as they are known. If they lack its name, the backend is asked for it.
  Settings model;

  std::function<void(const std::string&)> on_note;  // what users should know, though nothing is wrong
};

struct LabelOutcome {
  JobCounts counts;                 // of the whole job; of a shard's own share while others are unfinished
  std::optional<LabelTally> tally;  // if labels.parquet was written
  std::vector<Shard> unfinished;
  std::optional<Error> halt;  // why it ended early: an interruption, or a fault of the backend, network or disk
};

// Starts or resumes the job in `options.out`, and writes its results. A job that halts writes those that it has. A
// shard writes them only if it is the last to finish.
LabelOutcome run_label_job(const Labeller& labeller, const LabelOptions& options, const std::stop_token& stop);

// Writes the results of a job's shards without asking anything. Throws and names them if any are unfinished.
LabelOutcome merge_label_job(const Labeller& labeller, const LabelOptions& options, const std::stop_token& stop);

// Steps of those two, for a job that runs elsewhere.

// The labeller's items, with one note about skipped files however often they are scanned.
ItemScan scan_and_note_skipped(const Labeller& labeller, const LabelOptions& options, const std::stop_token& stop);
Settings with_model_name(const LabelOptions& options);
LabelOutcome conclude_label_job(const Labeller& labeller, const Journal& journal, const LabelOptions& options,
                                std::optional<Error> halt, const std::stop_token& stop);

}  // namespace ommat
