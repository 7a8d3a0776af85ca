#include "engine/tile_worker.h"

#include <algorithm>

namespace ommat {
namespace {

Sequence& with_id(std::span<const std::unique_ptr<Sequence>> sequences, std::uint64_t id) {
  return **std::ranges::find(sequences, id, &Sequence::id);
}

}  // namespace

std::size_t TileWorker::gather(Sequence& sequence, std::size_t end) {
  std::vector<Tile>& tiles = sequence.prompt.tiles;
  const std::size_t first = sequence.tile_from(sequence.computed());
  if (sequence.awaited_tile < first) withdraw(sequence);  // another sequence has prefilled it since

  for (std::size_t index = first; index < tiles.size() && tiles[index].start < end; ++index) {
    SharedEmbedding& embedding = sequence.embeddings[index];
    if (!embedding && !sequence.awaited_tile) {
      embedding = cache_.claim(tiles[index].fingerprint, sequence.id);
      if (!embedding) sequence.awaited_tile = index;
    }
    if (!embedding) return std::max(tiles[index].start, sequence.computed());
    tiles[index].pixels.reset();
  }
  return end;
}

void TileWorker::withdraw(Sequence& sequence) {
  if (!sequence.awaited_tile) return;
  const Fingerprint& key = sequence.prompt.tiles[*std::exchange(sequence.awaited_tile, std::nullopt)].fingerprint;
  cache_.withdraw(key, sequence.id);
  if (!cache_.owner(key)) passes_.erase(key);
}

// A pass that has begun is finished before another starts.
TileWorker::Running* TileWorker::pass_for(std::span<const std::unique_ptr<Sequence>> sequences, Lane lane) {
  const Tile* first = nullptr;
  for (const auto& sequence : sequences) {
    if (sequence->lane != lane || !sequence->awaited_tile) continue;
    const Tile& tile = sequence->prompt.tiles[*sequence->awaited_tile];
    if (const auto begun = passes_.find(tile.fingerprint); begun != passes_.end()) return &begun->second;
    if (first == nullptr) first = &tile;
  }
  return first == nullptr ? nullptr : &(passes_[first->fingerprint] = {.tile = *first});
}

bool TileWorker::advance(Compute& compute, std::span<const std::unique_ptr<Sequence>> sequences, Lane lane,
                         const std::function<void(Sequence&, const Error&)>& on_failure) {
  Running* running = pass_for(sequences, lane);
  if (running == nullptr) return false;
  const Fingerprint key = running->tile.fingerprint;
  Sequence& owner = with_id(sequences, *cache_.owner(key));
  try {
    const Instant start = Clock::now();
    if (!running->pass) running->pass = encoder_->encode(compute, *running->tile.pixels);
    const std::optional<ConstMatrix> rows = running->pass->advance();
    owner.timings.encode += Clock::now() - start;
    if (!rows) return true;
    deliver(running->tile, *rows, sequences);
    owner.usage.media_tokens_encoded += rows->rows;
  } catch (const std::exception& error) {
    on_failure(owner, as_error(error));
  }
  passes_.erase(key);
  return true;
}

void TileWorker::deliver(const Tile& tile, ConstMatrix rows, std::span<const std::unique_ptr<Sequence>> sequences) {
  if (rows.rows != tile.tokens || rows.cols != width_) {
    throw failure(
        "the encoder gave {} rows of {} for a tile, but the prompt has room for {} rows of {}; are the "
        "checkpoint's files from one model?",
        rows.rows, rows.cols, tile.tokens, width_);
  }
  auto embedding = std::make_shared<TileEmbedding>(TileEmbedding{.rows = rows.rows, .width = rows.cols});
  for (std::size_t r = 0; r < rows.rows; ++r) std::copy_n(rows.row(r), rows.cols, &embedding->values[r * rows.cols]);
  for (const std::uint64_t id : cache_.complete(tile.fingerprint, embedding)) {
    Sequence& waiter = with_id(sequences, id);
    waiter.embeddings[*std::exchange(waiter.awaited_tile, std::nullopt)] = embedding;
  }
}

}  // namespace ommat
