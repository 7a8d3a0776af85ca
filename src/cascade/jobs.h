#pragma once

#include <memory>
#include <set>
#include <string>

#include "cascade/cascade.h"
#include "eval/cases.h"
#include "label/job.h"

// How `label` and `eval` hand their items to a cascade.
namespace ommat {

// The prompts of a job, which needs none with a cascade. `cascade` may be null.
std::vector<std::string> job_prompts(std::vector<std::string> given, const Cascade* cascade, const Request& request);

// For a cascade that is given a shard or a cluster.
[[nodiscard]] Error cannot_be_spread();

// A job that answers through `cascade`, or with none asks `model` about every item. They and `labeller` must outlive
// it.
std::unique_ptr<LabellingJob> make_label_job(const Labeller& labeller, JobModel& model, std::set<LabelExport> exports,
                                             Cascade* cascade);

// For Cascade::run(). It lacks the backend. Throws for cases that embeddings cannot answer.
CascadeWork cascade_work_of(const EvalCases& cases, const std::stop_token& stop);

}  // namespace ommat
