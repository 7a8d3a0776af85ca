#pragma once

#include <algorithm>
#include <array>
#include <deque>
#include <map>
#include <memory>
#include <vector>

#include "base/backend.h"
#include "engine/prefill_order.h"
#include "engine/sequence.h"
#include "engine/slot_keeper.h"
#include "engine/tile_worker.h"
#include "models/model.h"
#include "policy/batcher.h"
#include "policy/prefix_cache.h"
#include "policy/time_share.h"

namespace ommat {

struct SchedulerLimits {
  std::size_t kv_tokens = 0;
  std::size_t slots = 0;  // recurrent states, or pages of the sliding layers
  std::size_t embedding_bytes = kDefaultEmbeddingBudget;
  std::size_t max_sequences = 32;               // running at once
  std::size_t step_tokens = 128;                // of prefill in one step
  std::size_t step_tokens_beside_streams = 32;  // while an interactive stream waits for the step's end
  std::size_t bulk_chunks = 1;                  // of step_tokens each, in a step while all the work is bulk
  BatcherLimits batcher;
  bool drafts = true;
};

// Continuous batching with chunked prefill: moves all requests forward together, a short step at a time. It has no
// thread; one thread at a time may call it. A stream is a sequence that is decoding.
class Scheduler {
 public:
  Scheduler(Network& network, Compute& compute, const SchedulerLimits& limits);

  // Prefills a prefix that every caller shares and that is never evicted. Pins come before any add().
  void pin(const std::vector<TokenId>& tokens, const ChatFormat& format);

  // The most tokens that one sequence can have in KV memory.
  [[nodiscard]] std::size_t capacity() const {
    return std::min(limits_.kv_tokens - pinned_by_operator_, slots_.longest_sequence());
  }

  // The sequence waits until KV memory has room for the longest that it may become. If this throws, the sequence is
  // either still the caller's, or fail_all() ends it.
  void add(std::unique_ptr<Sequence>&& sequence);

  // For one lane: a token or a draft for each of its streams, and a chunk of prefill or a slice of the encoder.
  void step();

  // Ends every sequence with `error`.
  void fail_all(const Error& error);

  [[nodiscard]] bool is_idle() const { return waiting_.empty() && running_.empty(); }
  // If a step could do nothing yet, because the first batch is still filling: when it will be due.
  [[nodiscard]] std::optional<Instant> next_batch() const {
    return running_.empty() ? queue_.deadline() : std::nullopt;
  }
  [[nodiscard]] BackendStats stats() const;

 private:
  // What one lane's steps carry over.
  struct LaneState {
    // During prefill, interactive streams get a third of the time, and not just one token a slice.
    TimeShare streams{/*ratio=*/2, /*least_turn=*/Duration::zero()};
    bool encoder_is_next = false;
  };

  // The owner of a row of logits, and of those of its draft.
  struct Reader {
    Sequence* sequence;
    ChoiceScorer::Node node = ChoiceScorer::kRoot;
  };

  struct Batch {
    std::vector<BatchRow> rows;
    std::vector<Sequence*> prefilling;       // scoring counts as prefill
    std::vector<Reader> readers;             // in the rows' order
    std::deque<std::vector<Page>> branches;  // the contexts of the rows that score choices
    std::size_t branch_pages = 0;
  };

  void drop_cancelled();
  void admit();
  void start(const std::vector<Batcher::Entry>& batch);
  void step_lane(Lane lane);
  bool prefill_or_encode(Batch& batch, Lane lane);
  std::size_t add_prefill(Batch& batch, Lane lane);
  void add_scoring(Batch& batch, Lane lane, std::size_t budget) const;
  void add_rows(Batch& batch, Sequence& sequence, std::size_t count);
  std::size_t add_branches(Batch& batch, Sequence& sequence, std::size_t budget) const;
  void run(const Batch& batch);
  void emit(Sequence& sequence, AnswerWriter::Step step);
  void settle_scores(Sequence& sequence);
  void end(Sequence& sequence, Event last);
  void remove_ended();
  void hold_pins();
  PrefixCache::Resumable resumable_by(Sequence& sequence) const;
  [[nodiscard]] std::size_t running_in(Lane lane) const;
  // A step may then take several tiles or chunks. That delays the first of them, which no bulk request notices.
  [[nodiscard]] bool is_all_bulk() const { return running_in(Lane::interactive) == 0; }
  [[nodiscard]] std::size_t chunk_tokens() const;
  [[nodiscard]] std::size_t step_tokens() const;

  Decoder& decoder_;
  Compute& compute_;
  SchedulerLimits limits_;
  DecoderMemory memory_;  // the pages past the trie's hold the branches of choices, for one step
  PrefixCache prefixes_;
  SlotKeeper slots_;
  TileWorker tiles_;
  std::vector<std::vector<Symbol>> pins_;
  std::size_t pinned_by_operator_ = 0;

  Batcher queue_;
  std::map<Batcher::Id, std::unique_ptr<Sequence>> waiting_;
  std::vector<std::unique_ptr<Sequence>> running_;
  PrefillOrder prefill_order_;
  std::uint64_t next_id_ = 0;
  std::array<LaneState, 2> lanes_;
  // Bulk work never starves, yet an interactive request of under a second is not slowed by it at all.
  TimeShare bulk_{/*ratio=*/8, /*least_turn=*/std::chrono::milliseconds(125)};
};

}  // namespace ommat
