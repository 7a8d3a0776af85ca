#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <stop_token>
#include <string>
#include <utility>

#include "backends/job_model.h"
#include "cascade/cascade.h"
#include "frontend/job_messages.h"
#include "terminal/terminal.h"

// Sets a job up from a user's options, in the same way for the command line and Python.
namespace ommat {

// What `label`, `eval` and `embed` share.
struct JobOptions {
  SourceOptions source;
  std::filesystem::path out;
  bool retry_failed = false;
  std::optional<Shard> shard;
  std::optional<std::size_t> in_flight;
  std::optional<double> stall_seconds;
  std::function<void(const std::string&)> on_note = print_note;

  [[nodiscard]] JobPlan plan(const ModelOptions& model) const {
    return {out, retry_failed, shard, job_run_options(model, in_flight, stall_seconds), on_note};
  }
};

// A Job that owns its open source, and its model, which is opened only if something is left to do.
class PreparedJob {
 public:
  virtual ~PreparedJob() = default;

  [[nodiscard]] virtual Job& job() = 0;
  [[nodiscard]] virtual JobMessages messages(const JobOutcome& outcome) const = 0;

  JobPlan plan;

 protected:
  explicit PreparedJob(JobPlan own_plan) : plan(std::move(own_plan)) {}
};

class PreparedEmbedJob final : public PreparedJob {
 public:
  PreparedEmbedJob(const ModelOptions& model, const JobOptions& options, const std::stop_token& stop);

  Job& job() override { return job_; }
  [[nodiscard]] JobMessages messages(const JobOutcome& outcome) const override {
    return embed_messages(job_, outcome, plan.out);
  }

 private:
  std::unique_ptr<Source> source_;
  JobEmbedder embedder_;
  EmbedOptions options_;
  EmbeddingJob job_{*source_, options_};
};

struct LabelSpec {
  ModelOptions model;
  Backend* backend = nullptr;  // of that model, if the caller has it open
  JobOptions job;
  LabelQuestions questions;  // their source is taken from `job`
  CascadeOptions cascade;
  std::set<LabelExport> exports;
  bool is_spread = false;  // over shards or a cluster

  // Fills in the default model, prompt and choices, and opens the cascade if the options ask for one.
  std::unique_ptr<Cascade> resolve(const std::stop_token& stop);
};

class PreparedLabelJob final : public PreparedJob {
 public:
  // `cascade` is what spec.resolve() returned.
  PreparedLabelJob(const LabelSpec& spec, std::unique_ptr<Cascade> cascade, const std::stop_token& stop);

  Job& job() override { return *job_; }
  [[nodiscard]] JobMessages messages(const JobOutcome& outcome) const override {
    return label_messages(*job_, outcome, plan.out);
  }

  [[nodiscard]] const Labeller& labeller() const { return labeller_; }
  [[nodiscard]] Backend& backend() { return model_.backend(); }

 private:
  JobModel model_;
  std::unique_ptr<Cascade> cascade_;
  Labeller labeller_;
  std::unique_ptr<LabellingJob> job_;
};

}  // namespace ommat
