#include "embeddings/embeddings.h"

#include <algorithm>

#include "base/option.h"
#include "embeddings/job.h"
#include "embeddings/stored_vector.h"
#include "journal/stored.h"

namespace ommat {

JobCounts ensure_embeddings(const Source& source, const EmbedOptions& options, const std::stop_token& stop) {
  EmbeddingJob job(source, options);
  const JobPlan plan{
      .out = options.out, .retry_failed = options.retry_failed, .run = options.run, .on_note = options.on_note};
  const JobOutcome outcome = start_or_resume(job, plan, stop);
  if (options.on_note) std::ranges::for_each(job.notices(), options.on_note);
  if (outcome.halt) throw Error(*outcome.halt);
  return outcome.counts;
}

bool StoredEmbeddings::exist_in(const std::filesystem::path& out) {
  return std::filesystem::exists(out / kEmbeddingsFolder / kJournalName);
}

StoredEmbeddings::StoredEmbeddings(const std::filesystem::path& out, const std::stop_token& stop) {
  if (!exist_in(out)) {
    throw bad_input("{}: holds no embeddings; embed the source first, with this folder as {}", out.string(),
                    option::kOut);
  }
  shared_ = open_stored_journal(out / kEmbeddingsFolder, kEmbedJournalKind, stop);
  dimension_ = stored_dimension(journal());
}

void StoredEmbeddings::for_each(const Visitor& visit) const {
  journal().for_each_result([&](const JobItem& item, const ItemResult& result) {
    visit(item, stored_vector(result, dimension_), result.error);
  });
}

}  // namespace ommat
