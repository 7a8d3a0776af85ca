#include "label/job.h"

#include <algorithm>
#include <utility>

#include "label/markdown_files.h"
#include "label/savings.h"
#include "label/spans.h"
#include "sources/frame_items.h"

namespace ommat {
namespace {

JobPlan plan_of(const LabelOptions& options) {
  return {options.out, options.retry_failed, options.shard, options.run, options.on_note};
}

}  // namespace

Job::Layout LabellingJob::layout() const {
  return {.kind = kLabelJournalKind,
          .outputs = {"labels.parquet", "labels.csv", "labels.jsonl", "report.html", kSpansFile, kMarkdownFolder},
          .source_name = labeller_.source().name(),
          .reads_runs = labeller_.source().kind() == Source::Kind::frames};
}

std::vector<std::string> LabellingJob::scan(const ItemVisitor& visit, const std::stop_token& stop) const {
  return labeller_.scan(visit, stop).notes();
}

void LabellingJob::agree(Journal& journal, bool is_shared) const {
  if (options_.answerer) options_.answerer->before_agreeing(journal);
  labeller_.agree(journal, model_, is_shared);
}

bool LabellingJob::is_outdated(const Journal& journal) const {
  return options_.answerer && !options_.answerer->is_finished(journal);
}

void LabellingJob::open_model() {
  if (!options_.answerer || options_.answerer->asks_model) labeller_.check(options_.backend());
}

void LabellingJob::run(Journal& journal, const RunOptions& options, const std::stop_token& stop) {
  if (options_.answerer) return options_.answerer->run(journal, options, stop);
  const std::vector<JobItem> sample = journal.pending(0, kSavingsSample);
  if (options_.on_note && !options_.shard && !sample.empty() && !is_moment(sample.front())) {
    std::ranges::for_each(savings_notes(labeller_, journal.counts().pending(), sample, options_.backend(), stop),
                          options_.on_note);
  }
  labeller_.run(journal, options_.backend(), options, stop);
}

std::vector<JobItem> LabellingJob::follow_ups(const Journal& journal) const {
  return options_.answerer ? std::vector<JobItem>() : boundary_questions(labeller_, journal);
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
