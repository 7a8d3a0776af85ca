#include "engine/engine.h"

#include <algorithm>

namespace ommat {
namespace {

constexpr std::uint64_t kMaxKvTokens = 1U << 31;

// While a batch fills, this is how soon the engine notices that a waiting client has left.
constexpr auto kLongestSleep = std::chrono::milliseconds(20);

SchedulerLimits limits_for(const EngineOptions& options, const KvShape& shape, std::size_t context_length) {
  // The prefix cache fills all that it is given, and the whole context of a large model would take tens of gigabytes.
  const auto by_default = std::clamp<std::uint64_t>(context_length * shape.page_bytes(), kGiB, 2 * kGiB);
  const std::uint64_t bytes = options.kv_bytes.value_or(by_default);
  const std::uint64_t tokens = bytes / shape.page_bytes();
  if (tokens < 2) {
    throw bad_input("{} of KV memory holds no prompt, as a token takes {}; give more", format_size(bytes),
                    format_size(shape.page_bytes()));
  }
  return {.kv_tokens = std::min(tokens, kMaxKvTokens),
          .embedding_bytes = options.embedding_bytes,
          .max_sequences = options.max_sequences,
          .batcher = options.batcher};
}

}  // namespace

Engine::Engine(const ModelFiles& files, const EngineOptions& options, const std::stop_token& stop)
    : maker_(std::async(std::launch::async, [&] { return std::make_unique<PromptMaker>(files, options.precision); })),
      compute_(options.threads),
      network_(load_network(files, options.precision, compute_, stop)),
      scheduler_(network_, compute_, limits_for(options, network_.decoder->shape().kv, maker().context_length())) {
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
