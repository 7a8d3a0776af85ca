#include "engine/tile_worker.h"

#include <algorithm>

namespace ommat {
namespace {

Sequence& with_id(std::span<const std::unique_ptr<Sequence>> sequences, std::uint64_t id) {
  return **std::ranges::find(sequences, id, &Sequence::id);
}

}  // namespace

std::size_t TileWorker::gather(Sequence& sequence, std::size_t end) {
  const std::vector<Tile>& tiles = sequence.prompt.tiles;
  const std::size_t first = sequence.tile_from(sequence.computed());
  if (sequence.awaited_tile < first) withdraw(sequence);  // another sequence has prefilled it since

  for (std::size_t index = first; index < tiles.size() && tiles[index].start < end; ++index) {
    SharedEmbedding& embedding = sequence.embeddings[index];
    if (!embedding && !sequence.awaited_tile) {
      embedding = cache_.claim(tiles[index].fingerprint, sequence.id);
      if (!embedding) sequence.awaited_tile = index;
    }
    if (!embedding) return std::max(tiles[index].start, sequence.computed());
  }
  return end;
}

void TileWorker::withdraw(Sequence& sequence) {
  if (!sequence.awaited_tile) return;
  cache_.withdraw(sequence.prompt.tiles[*sequence.awaited_tile].fingerprint, sequence.id);
  sequence.awaited_tile.reset();
  if (running_ && !cache_.owner(running_->tile.fingerprint)) running_.reset();
}

bool TileWorker::advance(Compute& compute, std::span<const std::unique_ptr<Sequence>> sequences,
                         const std::function<void(Sequence&, const Error&)>& on_failure) {
  if (!running_) {
    const auto next = std::ranges::find_if(sequences, [](const auto& s) { return s->awaited_tile.has_value(); });
    if (next == sequences.end()) return false;
    running_ = {.tile = (*next)->prompt.tiles[*(*next)->awaited_tile]};
  }
  Sequence& owner = with_id(sequences, *cache_.owner(running_->tile.fingerprint));
  try {
    const Instant start = Clock::now();
    if (!running_->pass) running_->pass = encoder_->begin(*running_->tile.pixels);
    const std::optional<ConstMatrix> rows = running_->pass->advance(compute);
    owner.timings.encode += Clock::now() - start;
    if (rows) {
      deliver(*rows, sequences);
      owner.usage.media_tokens_encoded += rows->rows;
    }
  } catch (const std::exception& error) {
    running_.reset();
    on_failure(owner, as_error(error));
  }
  return true;
}

void TileWorker::deliver(ConstMatrix rows, std::span<const std::unique_ptr<Sequence>> sequences) {
  if (rows.rows != running_->tile.tokens || rows.cols != width_) {
    throw failure(
        "the encoder gave {} rows of {} for a tile, but the prompt has room for {} rows of {}; are the "
        "checkpoint's files from one model?",
        rows.rows, rows.cols, running_->tile.tokens, width_);
  }
  auto embedding = std::make_shared<Embedding>(Embedding{.rows = rows.rows, .width = rows.cols});
  for (std::size_t r = 0; r < rows.rows; ++r) std::copy_n(rows.row(r), rows.cols, &embedding->values[r * rows.cols]);
  for (const std::uint64_t id : cache_.complete(running_->tile.fingerprint, embedding)) {
    Sequence& waiter = with_id(sequences, id);
    waiter.embeddings[*std::exchange(waiter.awaited_tile, std::nullopt)] = embedding;
  }
  running_.reset();
}

}  // namespace ommat
