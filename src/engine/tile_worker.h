#pragma once

#include <exception>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <vector>

#include "engine/sequence.h"
#include "models/model.h"
#include "policy/embedding_cache.h"

namespace ommat {

// Gets sequences the embeddings of their tiles: from the cache, or from the encoder, one slice at a time.
class TileWorker {
 public:
  TileWorker(const Encoder* encoder, std::size_t width, std::size_t budget)
      : encoder_(encoder), width_(width), cache_(budget) {}

  // How far, up to `end`, the sequence can be prefilled now. It then awaits the first tile that is missing.
  std::size_t gather(Sequence& sequence, std::size_t end);

  // Takes the sequence out of the queue for the tile that it awaits.
  void withdraw(Sequence& sequence);

  // Runs one slice for a sequence of `lane` that awaits a tile, if there is one. With `side_by_side`, it does so for up
  // to a tile a thread. If the encoder fails, calls `on_failure` for the sequence that owns the pass, and the next in
  // the queue takes over.
  bool advance(Compute& compute, std::span<const std::unique_ptr<Sequence>> sequences, Lane lane, bool side_by_side,
               const std::function<void(Sequence&, const Error&)>& on_failure);

  [[nodiscard]] const EmbeddingCache::Stats& stats() const { return cache_.stats(); }

 private:
  struct Running {
    Tile tile;  // keeps the pixels, should its first owner leave
    std::unique_ptr<EncoderWorkspace> work;
    EncoderPass pass;

    // Of the last slice.
    std::optional<ConstMatrix> rows;
    std::exception_ptr error;
  };

  [[nodiscard]] std::vector<const Tile*> due_tiles(std::span<const std::unique_ptr<Sequence>> sequences, Lane lane,
                                                   std::size_t threads) const;
  Running& pass_of(const Tile& tile, const KernelSet& kernels);
  void end_pass(const Fingerprint& key);
  void deliver(const Tile& tile, ConstMatrix rows, std::span<const std::unique_ptr<Sequence>> sequences);

  const Encoder* encoder_;
  std::size_t width_;
  EmbeddingCache cache_;
  std::map<Fingerprint, Running> passes_;  // a bulk one stands paused while an interactive one runs
  std::vector<std::unique_ptr<EncoderWorkspace>> spare_;
};

}  // namespace ommat
