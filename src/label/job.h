#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <set>
#include <stop_token>
#include <string>
#include <utility>

#include "journal/job.h"
#include "label/labeller.h"
#include "label/outputs.h"

namespace ommat {

struct LabelOptions {
  std::set<LabelExport> exports;
  ModelSettings model;  // called before `backend`
  // Called only if something is left to ask. It may be called again, and must give the same backend.
  std::function<Backend&()> backend;
};

// Asks the model about every item. `labeller` must outlive it.
class LabellingJob : public Job {
 public:
  LabellingJob(const Labeller& labeller, LabelOptions options) : labeller_(labeller), options_(std::move(options)) {}

  [[nodiscard]] Layout layout() const override;
  void check_output(const std::filesystem::path& out) const override { labeller_.source().check_output(out); }
  std::vector<std::string> scan(const ItemVisitor& visit, const std::stop_token& stop) const override;
  void identify_model(const Settings& stored, ModelLookup lookup) override { model_ = options_.model(stored, lookup); }
  void agree(Journal& journal, bool is_shared) const override { labeller_.agree(journal, model_, is_shared); }
  void open_model() override { labeller_.check(options_.backend()); }
  void run(Journal& journal, const JobPlan& plan, const std::stop_token& stop) override;
  [[nodiscard]] std::vector<JobItem> follow_ups(const Journal& journal) const override;
  void write_outputs(const Journal& journal, const std::filesystem::path& out, const std::stop_token& stop) override;

  [[nodiscard]] const Labeller& labeller() const { return labeller_; }
  [[nodiscard]] const LabelOptions& options() const { return options_; }
  // Once the outputs are written.
  [[nodiscard]] const std::optional<LabelTally>& tally() const { return tally_; }

 private:
  const Labeller& labeller_;
  LabelOptions options_;
  Settings model_;
  std::optional<LabelTally> tally_;
};

}  // namespace ommat
