#pragma once

#include <map>
#include <memory>
#include <span>

#include "engine/sequence.h"
#include "models/model.h"
#include "policy/embedding_cache.h"

namespace ommat {

// Gets sequences the embeddings of their tiles: from the cache, or from the encoder, one slice at a time.
class TileWorker {
 public:
  TileWorker(Encoder* encoder, std::size_t width, std::size_t budget)
      : encoder_(encoder), width_(width), cache_(budget) {}

  // How far, up to `end`, the sequence can be prefilled now. It then awaits the first tile that is missing.
  std::size_t gather(Sequence& sequence, std::size_t end);

  // Takes the sequence out of the queue for the tile that it awaits.
  void withdraw(Sequence& sequence);

  // Runs one slice for a sequence of `lane` that awaits a tile, if there is one. If the encoder fails, calls
  // `on_failure` for the sequence that owns the pass, and the next in the queue takes over.
  bool advance(Compute& compute, std::span<const std::unique_ptr<Sequence>> sequences, Lane lane,
               const std::function<void(Sequence&, const Error&)>& on_failure);

  [[nodiscard]] const EmbeddingCache::Stats& stats() const { return cache_.stats(); }

 private:
  struct Running {
    Tile tile;  // keeps the pixels, should its first owner leave
    std::optional<EncoderPass> pass;
  };

  Running* pass_for(std::span<const std::unique_ptr<Sequence>> sequences, Lane lane);
  void deliver(const Tile& tile, ConstMatrix rows, std::span<const std::unique_ptr<Sequence>> sequences);

  Encoder* encoder_;
  std::size_t width_;
  EmbeddingCache cache_;
  std::map<Fingerprint, Running> passes_;  // a bulk one stands paused while an interactive one runs
};

}  // namespace ommat
