#pragma once

#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "journal/job.h"
#include "journal/parts.h"

namespace ommat {

// A share of a job, for one worker.
struct JobTask {
  std::string name;
  Bytes image;  // of a journal with the job's settings and the share's items
};

// The driver of a job whose items are worked on by other machines. It knows nothing of how tasks get there.
class JobDispatch {
 public:
  // Starts or resumes the job in `out`. If that is a folder, `plan.out` is the same; if it is in S3, `plan.out`
  // is an empty folder here, and the job is rebuilt from its parts.
  JobDispatch(Job& job, const std::string& out, JobPlan plan, const std::stop_token& stop);

  [[nodiscard]] const JobProgress& progress() const { return progress_; }
  [[nodiscard]] Settings settings() { return shared_.journal().settings(); }

  // Tasks shrink towards the end, so that `workers` finish together. Returns nothing once all is assigned.
  [[nodiscard]] std::optional<JobTask> next(std::size_t workers);

  // Takes what the worker returned, or else what it saved before it died. The task's other items are handed out again.
  void settle(const std::string& name, std::optional<ByteView> image);

  [[nodiscard]] JobOutcome finish(std::optional<Error> halt, const std::stop_token& stop);

 private:
  void agree_with_remote_job();
  void queue_pending();
  void queue_follow_ups();
  [[nodiscard]] Journal& active() { return annex_ ? *annex_ : shared_.journal(); }
  WorkUnit take_waiting(std::int64_t most);

  Job& job_;
  JobPlan plan_;
  SharedStore out_;
  SharedStore journal_store_;
  bool is_remote_;
  JobParts parts_;
  SharedJournal shared_;
  std::unique_ptr<Journal> annex_;  // of the present round of follow-ups
  std::deque<WorkUnit> waiting_;
  std::int64_t items_waiting_ = 0;
  std::map<std::string, std::vector<WorkUnit>> handed_out_;
  JobProgress progress_;
  Instant started_;
};

// Where the workers of a job in `out` leave their parts.
SharedStore open_journal_store(const Job& job, const std::string& out);

// A worker's side: works through the task's items, and saves what it has every few seconds and however it ends.
Bytes run_task(Job& job, const JobTask& task, const RunOptions& options, const JobParts& parts,
               const std::stop_token& stop);

}  // namespace ommat
