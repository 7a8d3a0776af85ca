#pragma once

#include <optional>
#include <string>
#include <vector>

#include "journal/dispatch.h"
#include "python/binding.h"
#include "python/model.h"
#include "sources/source.h"
#include "terminal/job_progress.h"

namespace ommat {

SourceOptions source_options_of(const Asking& asking, const nb::kwargs& given);

// A job as one process sees it: the only one, a cluster's driver, or one of its workers. It is `_core.Job`.
class PythonJob {
 public:
  virtual ~PythonJob() = default;

  nb::dict run();

  // A cluster's driver. `folder` is where it keeps the journal.
  void start_dispatch(const nb::bytes& folder);
  [[nodiscard]] std::int64_t pending() const { return dispatch_->progress().counts.pending(); }
  // What workers are to open, if the job keeps to one commit of a Hub model.
  [[nodiscard]] std::optional<std::string> pinned_model();
  nb::object next_task(std::size_t workers);
  void settle_task(const std::string& name, const std::optional<nb::bytes>& image);
  nb::dict finish_dispatch(bool is_halted);

  // A cluster's worker.
  void start_worker();
  nb::bytes run_task(const std::string& name, const nb::bytes& image);

  // Releases the job's folder and the model now, since a traceback may keep this object alive.
  void close();

 protected:
  struct Messages {
    std::string summary;
    std::vector<std::string> warnings;
    std::vector<std::string> notices;
  };

  explicit PythonJob(const nb::kwargs& given);

  virtual Job& job() = 0;
  virtual void close_model() = 0;
  [[nodiscard]] virtual Option model_role() const { return option::kModel; }
  [[nodiscard]] virtual Messages messages(const JobOutcome& outcome) const = 0;

  // Sets the window and the patience that suit this model, unless they were given.
  void plan_for(const ModelOptions& model);

  // The source keeps the token that it was opened with, so all of a job's calls share one.
  void run_step(const std::function<void(const std::stop_token&)>& step);

  std::string out_;
  JobPlan plan_;
  std::optional<std::size_t> in_flight_;
  std::vector<std::string> notes_;
  std::stop_source stop_;

 private:
  void show(const JobProgress& progress);
  nb::dict describe(const JobOutcome& outcome);

  std::optional<double> stall_seconds_;
  bool shows_progress_ = true;
  JobBar bar_;
  std::optional<JobDispatch> dispatch_;
  std::optional<JobParts> parts_;
};

}  // namespace ommat
