#pragma once

#include <deque>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "journal/parts.h"
#include "label/job.h"

namespace ommat {

// A share of a job, for one worker.
struct LabelTask {
  std::string name;
  Bytes image;  // of a journal with the job's settings and the share's items
};

// The driver of a job whose items are asked on other machines. It knows nothing of how tasks get there.
class LabelDispatch {
 public:
  // Starts or resumes the job in `out`. If that is a folder, `options.out` is the same; if it is in S3, `options.out`
  // is an empty folder here, and the job is rebuilt from its parts.
  LabelDispatch(const Labeller& labeller, const std::string& out, LabelOptions options, const std::stop_token& stop);

  [[nodiscard]] const JobProgress& progress() const { return progress_; }

  // Tasks shrink towards the end, so that `workers` finish together. Returns nothing once all is assigned.
  [[nodiscard]] std::optional<LabelTask> next(std::size_t workers);

  // Takes what the worker returned, or else what it saved before it died. The task's other items are handed out again.
  void settle(const std::string& name, std::optional<ByteView> image);

  [[nodiscard]] LabelOutcome finish(std::optional<Error> halt, const std::stop_token& stop);

 private:
  void agree_with_remote_job();
  WorkUnit take_waiting(std::int64_t most);

  const Labeller& labeller_;
  LabelOptions options_;
  SharedStore out_;
  bool is_remote_;
  JobParts parts_;
  SharedJournal shared_;
  std::deque<WorkUnit> waiting_;
  std::int64_t items_waiting_ = 0;
  std::map<std::string, std::vector<WorkUnit>> handed_out_;
  JobProgress progress_;
  Instant started_;
};

// A worker's side: asks about the task's items, and saves what it has every few seconds and however it ends.
Bytes run_label_task(const Labeller& labeller, const LabelTask& task, Backend& backend, std::size_t window,
                     const JobParts& parts, const std::stop_token& stop);

}  // namespace ommat
