#include "export/copies.h"

#include <algorithm>

#include "embeddings/embeddings.h"
#include "reports/text.h"

namespace ommat {

std::vector<DuplicateGroup> find_copies(const StoredLabelJob& job, std::int64_t items, const ExportOptions& options,
                                        std::vector<std::string>& notes, const std::stop_token& stop) {
  ModelOptions model = options.embedder;
  if (StoredEmbeddings::exist_in(job.folder())) {
    const StoredEmbeddings stored(job.folder(), stop);
    if (stored.dimension() > 0) model = embedder_of(stored.journal().settings(), model, stop);
    items = std::max(items, stored.journal().counts().items);  // none is taken away from them
  }
  SourceOptions selection = job.source().options();
  selection.limit = items;
  {
    JobEmbedder embedder(model, stop);
    EmbedOptions embedding = embedder.job_options(job.folder());
    embedding.plan.run.on_progress = [&options](const JobProgress& progress) {
      options.on_progress("embedding", progress.counts.finished(), progress.counts.items);
    };
    ensure_embeddings(*open_source(selection, stop), embedding, stop);
  }

  DuplicateOptions search{.threads = model.threads};
  search.on_note = [&notes](const std::string& note) { notes.push_back(note); };
  search.on_progress = [&options](std::string_view stage, std::size_t done, std::size_t total) {
    options.on_progress(stage, static_cast<std::int64_t>(done), static_cast<std::int64_t>(total));
  };
  return find_duplicates(job.folder(), search, stop);
}

}  // namespace ommat
