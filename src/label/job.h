#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <set>
#include <stop_token>
#include <string>

#include "journal/job.h"
#include "label/labeller.h"
#include "label/outputs.h"

namespace ommat {

// Answers a job's items in place of asking the model about each.
struct Answerer {
  bool asks_model = false;
  std::function<void(Journal&)> before_agreeing;
  std::function<bool(const Journal&)> is_finished;
  std::function<void(Journal&, const RunOptions&, const std::stop_token&)> run;
};

struct LabelOptions {
  std::filesystem::path out;
  std::set<LabelExport> exports;
  bool retry_failed = false;
  std::optional<Shard> shard;
  RunOptions run;

  // Called only if something is left to ask. It may be called again, and must give the same backend.
  std::function<Backend&()> backend;
  // The model's settings, given those that the journal has. It is called before `backend`.
  std::function<Settings(const Settings& stored, ModelLookup)> model;

  std::function<void(const std::string&)> on_note;  // what users should know, though nothing is wrong
  std::optional<Answerer> answerer;
};

struct LabelOutcome {
  JobCounts counts;                 // of the whole job; of a shard's own share while others are unfinished
  std::optional<LabelTally> tally;  // if labels.parquet was written
  std::vector<Shard> unfinished;
  std::optional<Error> halt;  // why it ended early: an interruption, or a fault of the backend, network or disk
};

// Both arguments must outlive it.
class LabellingJob final : public Job {
 public:
  LabellingJob(const Labeller& labeller, const LabelOptions& options) : labeller_(labeller), options_(options) {}

  [[nodiscard]] Layout layout() const override;
  void check_output(const std::filesystem::path& out) const override { labeller_.source().check_output(out); }
  std::vector<std::string> scan(const ItemVisitor& visit, const std::stop_token& stop) const override;
  void identify_model(const Settings& stored, ModelLookup lookup) override { model_ = options_.model(stored, lookup); }
  void agree(Journal& journal, bool is_shared) const override;
  [[nodiscard]] bool is_outdated(const Journal& journal) const override;
  void open_model() override;
  void run(Journal& journal, const RunOptions& options, const std::stop_token& stop) override;
  [[nodiscard]] std::vector<JobItem> follow_ups(const Journal& journal) const override;
  void write_outputs(const Journal& journal, const std::filesystem::path& out, const std::stop_token& stop) override;

  // With the tally of what write_outputs() wrote.
  [[nodiscard]] LabelOutcome labelled(JobOutcome outcome) const;

 private:
  const Labeller& labeller_;
  const LabelOptions& options_;
  Settings model_;
  std::optional<LabelTally> tally_;
};

// start_or_resume() and merge_shards() for such a job.
LabelOutcome run_label_job(const Labeller& labeller, const LabelOptions& options, const std::stop_token& stop);
LabelOutcome merge_label_job(const Labeller& labeller, const LabelOptions& options, const std::stop_token& stop);

}  // namespace ommat
