#include "review/folder_embeddings.h"

#include <algorithm>
#include <array>
#include <chrono>

#include "base/error.h"
#include "cascade/relearner.h"
#include "similar/search.h"

namespace ommat {

FolderEmbeddings::FolderEmbeddings(const StoredLabelJob& job, const ReviewOptions& options, const std::stop_token& stop)
    : job_(job), options_(options), stop_(stop) {
  read_state(stop);
}

void FolderEmbeddings::read_state(const std::stop_token& stop) {
  if (!StoredEmbeddings::exist_in(job_.folder())) return;
  const StoredEmbeddings stored(job_.folder(), stop);
  const JobCounts counts = stored.journal().counts();
  listed_ = counts.items;
  failed_ = counts.failed;
  exist_ = counts.answered > 0;
  are_complete_ = counts.finished() >= job_.journal().counts().items;
  const std::scoped_lock lock(embedder_mutex_);
  if (exist_) settings_ = stored.journal().settings();
}

Embedder& FolderEmbeddings::embedder() {
  const std::scoped_lock lock(embedder_mutex_);
  if (!opened_) opened_ = open_embedder(embedder_of(settings_, options_.embedder, stop_), stop_);
  return *opened_;
}

void FolderEmbeddings::make(const std::function<void(const JobProgress&)>& on_progress, const std::stop_token& stop) {
  const std::scoped_lock lock(journal_mutex_);
  // The job may have had a limit, which its settings lack.
  SourceOptions selection = job_.source().options();
  selection.limit = std::max(listed_, job_.journal().counts().items);
  const std::unique_ptr<Source> source = open_source(selection, stop);

  JobEmbedder maker(exist_ ? embedder_of(settings_, options_.embedder, stop) : options_.embedder, stop);
  EmbedOptions embedding = maker.job_options(job_.folder());
  embedding.plan.run.on_progress = on_progress;
  are_being_made_ = true;
  try {
    ensure_embeddings(*source, embedding, stop);
  } catch (...) {
    are_being_made_ = false;
    throw;
  }
  are_being_made_ = false;
  read_state(stop);
  const std::scoped_lock index(index_mutex_);
  index_.reset();
}

std::unique_ptr<Relearner> FolderEmbeddings::open_relearner(std::size_t prompt, const std::stop_token& stop) {
  std::unique_lock lock(journal_mutex_, std::defer_lock);
  while (exist_ && !are_being_made_ && !lock.try_lock_for(std::chrono::milliseconds(100))) {
    if (stop.stop_requested()) throw cancelled();
  }
  if (!lock) return nullptr;
  const auto open = [&](const std::function<Embedder&()>& for_choices) {
    std::unique_ptr<Relearner> relearner =
        Relearner::open(job_.folder(), job_.journal(), job_.questions().choices(prompt), prompt, for_choices, stop);
    // Only now does it show whether the files have changed since they were embedded.
    const auto covered = static_cast<std::int64_t>(relearner ? relearner->covered() : 0);
    if (covered + failed_ < job_.journal().counts().items) are_complete_ = false;
    return relearner;
  };
  bool lacks_embedder = false;
  try {
    return open([&]() -> Embedder& {
      lacks_embedder = true;
      Embedder& opened = embedder();
      lacks_embedder = false;
      return opened;
    });
  } catch (const Error& error) {
    if (!lacks_embedder || error.fault() == Fault::cancelled) throw;
    options_.on_note(fmt::format("learning without the embedder's own answers: {}", error.what()));
    return open({});
  }
}

std::vector<std::string> FolderEmbeddings::nearest(const std::string& phrase, std::size_t count,
                                                   const std::stop_token& stop) {
  const std::array<Part, 1> query = {phrase};
  const Embedding wanted = embedder().embed(query, Lane::interactive, stop).front();
  const std::scoped_lock lock(index_mutex_);
  if (!index_) index_ = std::make_shared<const VectorIndex>(job_.folder(), stop);
  std::vector<std::string> ids;
  for (const SearchHit& hit : search_vectors(*index_, wanted, count, options_.embedder.threads, stop)) {
    ids.emplace_back(index_->id(hit.row));
  }
  return ids;
}

std::vector<DuplicateGroup> FolderEmbeddings::duplicates(
    const std::function<void(std::size_t, std::size_t)>& on_progress, const std::stop_token& stop) {
  const std::scoped_lock lock(journal_mutex_);
  const DuplicateOptions search{
      .threads = options_.embedder.threads,
      .on_note = options_.on_note,
      .on_progress = [&](std::string_view, std::size_t done, std::size_t total) { on_progress(done, total); }};
  return find_duplicates(job_.folder(), search, stop);
}

}  // namespace ommat
