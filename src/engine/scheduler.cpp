#include "engine/scheduler.h"

#include <algorithm>

namespace ommat {
namespace {

// While prompts are being read, running streams get one part of the time for every two that those take.
constexpr int kPromptTimePerStreamTime = 2;

}  // namespace

Scheduler::Scheduler(Network& network, Compute& compute, const SchedulerLimits& limits)
    : decoder_(*network.decoder),
      compute_(compute),
      limits_(limits),
      memory_(decoder_.shape().kv, limits.kv_tokens),
      prefixes_(limits.kv_tokens),
      tiles_(network.encoder.get(), decoder_.shape().width, limits.embedding_bytes) {}

void Scheduler::add(std::unique_ptr<Sequence> sequence) {
  const TokenId highest = std::ranges::max(sequence->prompt.tokens);
  if (static_cast<std::size_t>(highest) >= decoder_.shape().vocabulary) {
    sequence->sink(bad_input("the prompt has token {}, but the model knows only {}; is tokenizer.json its own?",
                             highest, decoder_.shape().vocabulary));
  } else if (sequence->pages_at_most() > limits_.kv_tokens) {
    sequence->sink(
        Error(Fault::context_exceeded,
              fmt::format("the prompt and its answer need {} tokens of KV memory, which holds {}; ask for less",
                          sequence->pages_at_most(), limits_.kv_tokens)));
  } else {
    sequence->id = next_id_++;
    waiting_.push_back(std::move(sequence));
  }
}

void Scheduler::step() {
  drop_cancelled();
  admit();

  const Instant start = Clock::now();
  Batch batch;
  for (const auto& sequence : running_) {
    if (sequence->is_decoding()) add_rows(batch, *sequence, 1);
  }
  const bool has_streams = !batch.rows.empty();
  const bool streams_only = has_streams && owed_to_streams_ > Duration::zero();
  if (!streams_only) add_prefill(batch);
  run(batch);
  const auto fail = [this](Sequence& owner, const Error& error) { end(owner, error); };
  const bool encoded = !streams_only && tiles_.advance(compute_, running_, fail);
  remove_ended();

  const Duration took = Clock::now() - start;
  if (streams_only) {
    owed_to_streams_ -= took;
  } else {
    owed_to_streams_ =
        has_streams && (encoded || !batch.prefilling.empty()) ? took / kPromptTimePerStreamTime : Duration();
  }
}

void Scheduler::drop_cancelled() {
  const auto drop = [this](const auto& sequences) {
    for (const auto& sequence : sequences) {
      if (sequence->stop.stop_requested()) end(*sequence, cancelled());
    }
  };
  drop(waiting_);
  drop(running_);
  remove_ended();
}

// Room is promised for a sequence's whole length, so none that has started ever has to give way.
void Scheduler::admit() {
  std::size_t promised = 0;
  for (const auto& sequence : running_) promised += sequence->pages_at_most() - sequence->computed();
  while (!waiting_.empty() && running_.size() < limits_.max_sequences &&
         prefixes_.stats().pinned + promised + waiting_.front()->pages_at_most() <= limits_.kv_tokens) {
    Sequence& sequence = *running_.emplace_back(std::move(waiting_.front()));
    waiting_.pop_front();
    const Instant now = Clock::now();
    sequence.timings.queue = now - sequence.arrival;
    // The last token is always computed, for its logits.
    sequence.path =
        prefixes_.lookup(sequence.path.scope, std::span(sequence.symbols).first(sequence.symbols.size() - 1), now);
    sequence.usage.cached_tokens = sequence.computed();
    promised += sequence.pages_at_most() - sequence.computed();
  }
}

void Scheduler::add_prefill(Batch& batch) {
  std::size_t budget = limits_.step_tokens;
  for (const auto& pointer : running_) {
    Sequence& sequence = *pointer;
    if (sequence.is_decoding()) continue;

    // Pages that an earlier sequence adds in this very step will do: each layer stores all keys before it reads any.
    const auto rest = std::span(sequence.symbols).subspan(sequence.computed());
    sequence.usage.cached_tokens += prefixes_.follow(sequence.path, rest.first(rest.size() - 1), Clock::now());

    // A chunk reads all the weights however short it is, so a sequence waits for the tiles that make a whole one.
    const std::size_t chunk_end = std::min(sequence.symbols.size(), sequence.computed() + limits_.step_tokens);
    if (tiles_.gather(sequence, chunk_end) < chunk_end || budget == 0) continue;
    const std::size_t count = std::min(budget, chunk_end - sequence.computed());
    add_rows(batch, sequence, count);
    batch.prefilling.push_back(&sequence);
    budget -= count;
  }
}

void Scheduler::add_rows(Batch& batch, Sequence& sequence, std::size_t count) {
  const std::size_t first = sequence.computed();
  const std::size_t added =
      prefixes_.insert(sequence.path, std::span(sequence.symbols).subspan(first, count), Clock::now()).value();
  for (std::size_t position = first; position < first + count; ++position) {
    BatchRow row{.context = Context(sequence.path.pages).first(position + 1),
                 .is_cached = position < first + count - added,
                 .wants_logits = position + 1 == sequence.symbols.size()};
    if (const auto* token = std::get_if<TokenId>(&sequence.symbols[position])) {
      row.token = *token;
    } else {
      const std::size_t tile = sequence.tile_from(position);
      const Embedding& embedding = *sequence.embeddings[tile];
      row.embedding = &embedding.values[(position - sequence.prompt.tiles[tile].start) * embedding.width];
    }
    batch.rows.push_back(row);
    if (row.wants_logits) batch.sampling.push_back(&sequence);
  }
}

void Scheduler::run(const Batch& batch) {
  if (batch.rows.empty()) return;
  const Instant start = Clock::now();
  const Matrix logits = decoder_.forward(compute_, batch.rows, memory_);
  for (Sequence* sequence : batch.prefilling) {
    sequence->timings.prefill += Clock::now() - start;
    for (std::size_t tile = 0; tile < sequence->tile_from(sequence->computed()); ++tile) {
      sequence->embeddings[tile].reset();
      sequence->prompt.tiles[tile].pixels.reset();
    }
  }
  for (std::size_t i = 0; i < batch.sampling.size(); ++i) write_token(*batch.sampling[i], {logits.row(i), logits.cols});
}

void Scheduler::write_token(Sequence& sequence, std::span<float> logits) {
  AnswerWriter::Step step;
  try {
    step = sequence.writer.write(logits);
  } catch (const std::exception& error) {
    return end(sequence, as_error(error));
  }
  const Instant now = Clock::now();
  if (sequence.writer.tokens_written() == 1) sequence.first_token = now;
  sequence.symbols.emplace_back(step.token);
  if (step.delta) sequence.sink(std::move(*step.delta));
  if (!step.finish) return;
  sequence.usage.completion_tokens = sequence.writer.tokens_written();
  sequence.timings.decode = now - sequence.first_token;
  end(sequence, Finished{*step.finish, sequence.usage, sequence.timings});
}

void Scheduler::end(Sequence& sequence, Event last) {
  if (std::exchange(sequence.ended, true)) return;
  tiles_.withdraw(sequence);
  prefixes_.release(sequence.path, Clock::now());
  sequence.sink(std::move(last));
}

void Scheduler::remove_ended() {
  const auto has_ended = [](const auto& sequence) { return sequence->ended; };
  std::erase_if(waiting_, has_ended);
  std::erase_if(running_, has_ended);
}

void Scheduler::fail_all(const Error& error) {
  for (const auto& sequence : waiting_) end(*sequence, error);
  for (const auto& sequence : running_) end(*sequence, error);
  remove_ended();
  // A step that broke off may have left pages in the trie that it never filled.
  prefixes_ = PrefixCache(limits_.kv_tokens);
}

}  // namespace ommat
