#include "embeddings/embeddings.h"

#include "base/option.h"
#include "embeddings/job.h"
#include "embeddings/stored_vector.h"
#include "journal/stored.h"

namespace ommat {

void ensure_embeddings(const Source& source, const EmbedOptions& options, const std::stop_token& stop) {
  EmbeddingJob job(source, options);
  if (const std::optional<Error> halt = start_or_resume(job, options.plan, stop).halt) throw Error(*halt);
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

}  // namespace ommat
