#pragma once

#include <deque>
#include <memory>
#include <vector>

#include "engine/sequence.h"
#include "engine/tile_worker.h"
#include "models/model.h"
#include "policy/prefix_cache.h"

namespace ommat {

struct SchedulerLimits {
  std::size_t kv_tokens = 0;
  std::size_t embedding_bytes = kDefaultEmbeddingBudget;
  std::size_t max_sequences = 64;  // running at once
  std::size_t step_tokens = 128;   // of prefill in one step
};

// Moves all requests forward together, a short step at a time. It has no thread; one thread at a time may call it.
class Scheduler {
 public:
  Scheduler(Network& network, Compute& compute, const SchedulerLimits& limits);

  // The sequence waits until KV memory has room for the longest that it may become.
  void add(std::unique_ptr<Sequence> sequence);

  // One token for each running sequence, a chunk of prefill and a slice of the encoder.
  void step();

  // Ends every sequence with `error`.
  void fail_all(const Error& error);

  [[nodiscard]] bool is_idle() const { return waiting_.empty() && running_.empty(); }
  [[nodiscard]] const PrefixCache::Stats& prefix_stats() const { return prefixes_.stats(); }
  [[nodiscard]] const EmbeddingCache::Stats& embedding_stats() const { return tiles_.stats(); }

 private:
  struct Batch {
    std::vector<BatchRow> rows;
    std::vector<Sequence*> prefilling;
    std::vector<Sequence*> sampling;  // those with a row that wants logits, in the rows' order
  };

  void drop_cancelled();
  void admit();
  void add_prefill(Batch& batch);
  void add_rows(Batch& batch, Sequence& sequence, std::size_t count);
  void run(const Batch& batch);
  void write_token(Sequence& sequence, std::span<float> logits);
  void end(Sequence& sequence, Event last);
  void remove_ended();

  Decoder& decoder_;
  Compute& compute_;
  SchedulerLimits limits_;
  KvMemory memory_;
  PrefixCache prefixes_;
  TileWorker tiles_;

  std::deque<std::unique_ptr<Sequence>> waiting_;
  std::vector<std::unique_ptr<Sequence>> running_;
  std::uint64_t next_id_ = 0;
  Duration owed_to_streams_{};
};

}  // namespace ommat
