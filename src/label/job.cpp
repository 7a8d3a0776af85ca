#include "label/job.h"

#include <algorithm>

#include "label/markdown_files.h"
#include "label/savings.h"
#include "label/spans.h"
#include "sources/frame_items.h"

namespace ommat {

Job::Layout LabellingJob::layout() const {
  return {.kind = kLabelJournalKind,
          .outputs = {"labels.parquet", "labels.csv", "labels.jsonl", "report.html", kSpansFile, kMarkdownFolder},
          .source_name = labeller_.source().name(),
          .reads_runs = labeller_.source().kind() == Source::Kind::frames};
}

std::vector<std::string> LabellingJob::scan(const ItemVisitor& visit, const std::stop_token& stop) const {
  return labeller_.scan(visit, stop);
}

void LabellingJob::run(Journal& journal, const JobPlan& plan, const std::stop_token& stop) {
  const std::vector<JobItem> sample = journal.pending(0, kSavingsSample);
  if (plan.on_note && !plan.shard && !sample.empty() && !is_moment(sample.front())) {
    std::ranges::for_each(savings_notes(labeller_, journal.counts().pending(), sample, options_.backend(), stop),
                          plan.on_note);
  }
  labeller_.run(journal, options_.backend(), plan.run, stop);
}

std::vector<JobItem> LabellingJob::follow_ups(const Journal& journal) const {
  return boundary_questions(labeller_, journal);
}

void LabellingJob::write_outputs(const Journal& journal, const std::filesystem::path& out,
                                 const std::stop_token& stop) {
  tally_ = write_label_outputs(labeller_, journal, out, options_.exports, stop);
}

}  // namespace ommat
