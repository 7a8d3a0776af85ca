#include "engine/engine.h"

#include <algorithm>

namespace ommat {
namespace {

constexpr std::uint64_t kMaxKvTokens = 1U << 31;

// With more threads than this to a chunk of prefill, each has little to do between two barriers.
constexpr int kThreadsForAChunk = 4;
constexpr std::size_t kMostBulkChunks = 8;

// While a batch fills, this is how soon the engine notices that a waiting client has left.
constexpr auto kLongestSleep = std::chrono::milliseconds(20);

// How many slots to make of the KV memory's `bytes`. The rest is for pages.
std::uint64_t slots_in(std::uint64_t bytes, const EngineOptions& options, const Decoder::Shape& shape,
                       const SlotNeeds& needs) {
  if (needs.bytes == 0) return 0;
  const std::uint64_t for_one = needs.per_sequence + options.pinned_systems.size() * needs.reach;
  if (shape.state_size != 0) return std::max(for_one, bytes / 2 / needs.bytes);
  // With so many slots and as many pages, sliding layers would keep every token. More could never be used.
  const std::uint64_t most = bytes / (shape.kv.page_bytes() + needs.bytes);
  const std::uint64_t for_all = options.max_sequences * needs.per_sequence;
  return std::max(std::min(for_one, most), std::clamp(for_all, most / 4, most - most / 4));
}

SchedulerLimits limits_for(const EngineOptions& options, const Decoder::Shape& shape, std::size_t context_length) {
  const SlotNeeds needs(shape, SchedulerLimits().step_tokens);
  const std::uint64_t page = shape.kv.page_bytes();
  // The prefix cache fills all that it is given, and the whole context of a large model would take tens of gigabytes.
  const std::uint64_t wanted = context_length * page + options.max_sequences * needs.per_sequence * needs.bytes;
  const std::uint64_t bytes = options.kv_bytes.value_or(std::clamp<std::uint64_t>(wanted, kGiB, 2 * kGiB));
  const std::uint64_t slots = std::min(slots_in(bytes, options, shape, needs), kMaxKvTokens);
  const std::uint64_t tokens = (bytes - std::min(bytes, slots * needs.bytes)) / page;
  if (shape.state_size != 0 && tokens < 2) {
    throw bad_input(
        "{} of KV memory holds no prompt, as the model's recurrent states take {} and a token {}; give more",
        format_size(bytes), format_size(slots * needs.bytes), format_size(page));
  }
  if (tokens < 2 || (needs.bytes != 0 && slots < 2)) {
    throw bad_input("{} of KV memory holds no prompt, as a token takes {}; give more", format_size(bytes),
                    format_size(page + needs.bytes));
  }
  return {.kv_tokens = std::min(tokens, kMaxKvTokens),
          .slots = slots,
          .embedding_bytes = options.embedding_bytes,
          .max_sequences = options.max_sequences,
          .bulk_chunks = std::clamp<std::size_t>(options.threads / kThreadsForAChunk, 1, kMostBulkChunks),
          .batcher = options.batcher,
          .drafts = options.drafts};
}

}  // namespace

Engine::Engine(const ModelFiles& files, const EngineOptions& options, const std::stop_token& stop)
    : maker_(std::async(std::launch::async, [&] { return std::make_unique<PromptMaker>(files, options.precision); })),
      compute_(options.threads),
      network_(load_network(files, options.precision, compute_, stop)),
      scheduler_(network_, compute_, limits_for(options, network_.decoder->shape(), maker().context_length())) {
  for (const std::string& system : options.pinned_systems) {
    if (stop.stop_requested()) throw cancelled();
    if (const std::vector<TokenId> tokens = maker().system_prefix(system); !tokens.empty())
      scheduler_.pin(tokens, maker().format());
  }
  kv_tokens_ = scheduler_.capacity();
  stats_ = scheduler_.stats();
  thread_ = std::jthread([this](const std::stop_token& closing) { run(closing); });
}

void Engine::submit(std::vector<std::unique_ptr<Sequence>> sequences) {
  const std::scoped_lock lock(mutex_);
  std::ranges::move(sequences, std::back_inserter(inbox_));
  arrived_.notify_one();
}

BackendStats Engine::stats() const {
  const std::scoped_lock lock(mutex_);
  return stats_;
}

void Engine::run(const std::stop_token& closing) {
  for (bool open = true; open;) {
    std::vector<std::unique_ptr<Sequence>> arrivals;
    {
      std::unique_lock lock(mutex_);
      stats_ = scheduler_.stats();
      const auto has_arrivals = [this] { return !inbox_.empty(); };
      if (scheduler_.is_idle()) {
        arrived_.wait(lock, closing, has_arrivals);
      } else if (const std::optional<Instant> due = scheduler_.next_batch()) {
        arrived_.wait_until(lock, closing, std::min(*due, Clock::now() + kLongestSleep), has_arrivals);
      }
      arrivals.swap(inbox_);
      open = !closing.stop_requested();
    }
    try {
      for (auto& sequence : arrivals) scheduler_.add(std::move(sequence));
      open ? scheduler_.step() : scheduler_.fail_all(cancelled());
    } catch (const std::exception& thrown) {
      const Error error = as_error(thrown);
      scheduler_.fail_all(error);
      for (const auto& sequence : arrivals) {
        if (sequence) sequence->sink(error);
      }
    }
  }
}

}  // namespace ommat
