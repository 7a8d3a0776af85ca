#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <stop_token>

#include "base/embedder.h"
#include "journal/job.h"
#include "sources/source.h"

// The embeddings of a job's folder. They have a journal of their own, so a label job can share the folder.
namespace ommat {

inline constexpr const char* kEmbeddingsFile = "embeddings.parquet";
inline constexpr const char* kEmbeddingsFolder = "embeddings";  // holds the journal and its parts

struct EmbedOptions {
  JobPlan plan;
  ItemScan scan;        // some of the source's items, if not all are wanted
  ModelSettings model;  // called before `embedder`
  // Called only if something is left to embed. It may be called again, and must give the same embedder.
  std::function<Embedder&()> embedder;
};

// Embeds the items of `source` that the plan's folder has no vector for yet, and writes embeddings.parquet. Throws if
// the job halts, or if the folder has the embeddings of another source or model; what was finished is kept.
void ensure_embeddings(const Source& source, const EmbedOptions& options, const std::stop_token& stop);

// Reads them back in flat memory. It holds their journal's lock.
class StoredEmbeddings {
 public:
  [[nodiscard]] static bool exist_in(const std::filesystem::path& out);

  // Throws Fault::bad_input if there are none, or if a run is writing them.
  StoredEmbeddings(const std::filesystem::path& out, const std::stop_token& stop);

  // Its settings name the embedder (see embedder_of) and the source, its counts tell whether the job is finished, and
  // its results are for stored_vector(). Ids and positions are those that a label job gives the same items.
  [[nodiscard]] const Journal& journal() const { return shared_->journal(); }

  // 0 if no item has a vector.
  [[nodiscard]] std::size_t dimension() const { return dimension_; }

 private:
  std::unique_ptr<SharedJournal> shared_;
  std::size_t dimension_ = 0;
};

}  // namespace ommat
