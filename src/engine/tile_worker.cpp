#include "engine/tile_worker.h"

#include <algorithm>

#include "media/planes.h"

namespace ommat {
namespace {

// A larger tile has work for more threads, and takes as much more memory.
constexpr std::size_t kPixelsForAThread = 512 * 512;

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
  if (!cache_.owner(key)) end_pass(key);
}

// Work for so many threads, and at least one tile. A pass that has begun is finished before another takes its place.
std::vector<const Tile*> TileWorker::due_tiles(std::span<const std::unique_ptr<Sequence>> sequences, Lane lane,
                                               std::size_t threads) const {
  std::vector<const Tile*> due;
  std::size_t shares = 0;
  for (const bool has_begun : {true, false}) {
    for (const auto& sequence : sequences) {
      if (sequence->lane != lane || !sequence->awaited_tile) continue;
      const Tile& tile = sequence->prompt.tiles[*sequence->awaited_tile];
      if (passes_.contains(tile.fingerprint) != has_begun) continue;
      if (std::ranges::count(due, tile.fingerprint, &Tile::fingerprint) != 0) continue;
      due.push_back(&tile);
      shares += divide_up(pixels_in(tile.pixels->front().size), kPixelsForAThread);
      if (shares >= threads) return due;
    }
  }
  return due;
}

TileWorker::Running& TileWorker::pass_of(const Tile& tile, const KernelSet& kernels) {
  if (const auto begun = passes_.find(tile.fingerprint); begun != passes_.end()) return begun->second;
  if (spare_.empty()) spare_.push_back(std::make_unique<EncoderWorkspace>(kernels));
  std::unique_ptr<EncoderWorkspace> work = std::move(spare_.back());
  spare_.pop_back();
  EncoderPass pass = encoder_->encode(*work, *tile.pixels);
  return passes_.emplace(tile.fingerprint, Running{tile, std::move(work), std::move(pass)}).first->second;
}

void TileWorker::end_pass(const Fingerprint& key) {
  if (auto ended = passes_.extract(key)) spare_.push_back(std::move(ended.mapped().work));
}

bool TileWorker::advance(Compute& compute, std::span<const std::unique_ptr<Sequence>> sequences, Lane lane,
                         bool side_by_side, const std::function<void(Sequence&, const Error&)>& on_failure) {
  std::vector<Running*> passes;
  std::vector<Compute*> teams;
  for (const Tile* tile : due_tiles(sequences, lane, side_by_side ? compute.threads() : 1)) {
    teams.push_back(&passes.emplace_back(&pass_of(*tile, compute.kernels()))->work->compute);
  }
  if (passes.empty()) return false;

  const Instant start = Clock::now();
  compute.for_each_team(teams, [&](std::size_t i) {
    try {
      passes[i]->rows = passes[i]->pass.advance();
    } catch (const std::exception&) {
      passes[i]->error = std::current_exception();
    }
  });
  const Duration share = (Clock::now() - start) / std::ssize(passes);

  for (const Running* running : passes) {
    const Fingerprint key = running->tile.fingerprint;
    Sequence& owner = with_id(sequences, *cache_.owner(key));
    owner.timings.encode += share;
    try {
      if (running->error) std::rethrow_exception(running->error);
      if (!running->rows) continue;
      deliver(running->tile, *running->rows, sequences);
      owner.usage.media_tokens_encoded += running->rows->rows;
    } catch (const std::exception& error) {
      on_failure(owner, as_error(error));
    }
    end_pass(key);
  }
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
