#pragma once

#include <memory>
#include <optional>
#include <stop_token>

#include "backends/model_identity.h"
#include "backends/open_backend.h"
#include "base/embedder.h"
#include "embeddings/embeddings.h"
#include "engine/local_embedder.h"

// Of ModelOptions an embedder reads the name, the precision, the threads and the media memory.
namespace ommat {

inline constexpr const char* kDefaultEmbedder = "google/siglip2-base-patch16-224";

// Whether the options name a local embedding model. At most its config.json is downloaded. A model that cannot be
// found is none, and opening it says why.
bool is_embedding_model(const ModelOptions& model, const std::stop_token& stop);

// A download shows its progress.
std::unique_ptr<Embedder> open_embedder(const ModelOptions& model, const std::stop_token& stop,
                                        FirstTower first = FirstTower::vision);

// `model` as it opens the embedder that made the vectors of a job with these settings, whose name it takes unless it
// has one. Throws if that has other weights by now, since vectors of two models cannot be compared.
ModelOptions embedder_of(const Settings& settings, ModelOptions model = {}, const std::stop_token& stop = {});

// A job's embedder, which is opened only if something is left to embed.
class JobEmbedder {
 public:
  JobEmbedder(ModelOptions options, std::stop_token stop);

  // All that affects vectors, as far as `lookup` can tell. `stored` is what the job's journal has.
  [[nodiscard]] Settings settings(const Settings& stored, ModelLookup lookup);

  // Call settings() first, so that it opens the job's own commit.
  Embedder& embedder();

  // They refer to this. Without `in_flight`, the window fills the embedder's batches.
  [[nodiscard]] EmbedOptions job_options(std::filesystem::path out, std::optional<std::size_t> in_flight = {});

 private:
  ModelOptions options_;
  std::stop_token stop_;
  ModelIdentity identity_;
  std::unique_ptr<Embedder> embedder_;
};

}  // namespace ommat
