#include "label/job.h"

#include <utility>

#include "label/spans.h"

namespace ommat {
namespace {

JobPlan plan_of(const LabelOptions& options) {
  return {options.out, options.retry_failed, options.shard, options.run, options.on_note};
}

}  // namespace

Job::Layout LabellingJob::layout() const {
  return {.kind = kLabelJournalKind,
          .outputs = {"labels.parquet", "labels.csv", "labels.jsonl", "report.html", kSpansFile},
          .source_name = labeller_.source().name(),
          .reads_runs = labeller_.source().kind() == Source::Kind::frames};
}

std::vector<std::string> LabellingJob::scan(const ItemVisitor& visit, const std::stop_token& stop) const {
  return labeller_.scan(visit, stop).notes();
}

void LabellingJob::run(Journal& journal, const RunOptions& options, const std::stop_token& stop) {
  labeller_.run(journal, options_.backend(), options, stop);
}

std::vector<JobItem> LabellingJob::follow_ups(const Journal& journal) const {
  return boundary_questions(labeller_, journal);
}

void LabellingJob::write_outputs(const Journal& journal, const std::filesystem::path& out,
                                 const std::stop_token& stop) {
  tally_ = write_label_outputs(labeller_, journal, out, options_.exports, stop);
}

LabelOutcome LabellingJob::labelled(JobOutcome outcome) const {
  return {outcome.counts, tally_, std::move(outcome.unfinished), std::move(outcome.halt)};
}

LabelOutcome run_label_job(const Labeller& labeller, const LabelOptions& options, const std::stop_token& stop) {
  LabellingJob job(labeller, options);
  return job.labelled(start_or_resume(job, plan_of(options), stop));
}

LabelOutcome merge_label_job(const Labeller& labeller, const LabelOptions& options, const std::stop_token& stop) {
  LabellingJob job(labeller, options);
  return job.labelled(merge_shards(job, plan_of(options), stop));
}

}  // namespace ommat
