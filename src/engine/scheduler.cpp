#include "engine/scheduler.h"

#include <algorithm>

#include "engine/drafts.h"
#include "policy/interactive_share.h"

namespace ommat {
namespace {

DecoderMemory memory_for(const Decoder::Shape& shape, const SchedulerLimits& limits) {
  const std::size_t branch_pages = limits.bulk_chunks * limits.step_tokens + ChoiceScorer::kMaxBranch;
  const std::size_t state_bytes = (limits.slots + SlotKeeper::kSpareStates) * shape.state_size * sizeof(float);
  return {.pages = KvMemory(shape.kv, limits.kv_tokens + branch_pages),
          .window = KvMemory(shape.sliding_kv, limits.slots + branch_pages),
          .state_size = shape.state_size,
          .states = Mapping(state_bytes, Mapping::Pages::huge)};
}

}  // namespace

Scheduler::Scheduler(Network& network, Compute& compute, const SchedulerLimits& limits)
    : decoder_(*network.decoder),
      compute_(compute),
      limits_(limits),
      memory_(memory_for(decoder_.shape(), limits)),
      prefixes_(limits.kv_tokens),
      slots_(decoder_.shape(), limits.slots, limits.step_tokens),
      tiles_(network.encoder.get(), decoder_.shape().media_width, limits.embedding_bytes),
      queue_(limits.batcher) {}

void Scheduler::pin(const std::vector<TokenId>& tokens, const ChatFormat& format) {
  std::optional<Error> failed;
  const auto sink = [&](const Event& event) {
    if (const auto* error = std::get_if<Error>(&event)) failed = *error;
  };
  auto sequence = std::make_unique<Sequence>(Request(), 0, Prompt{.tokens = tokens, .max_tokens = 1}, format, sink,
                                             std::stop_token());
  sequence->path.scope = kSharedScope;
  add(std::move(sequence));
  start(queue_.flush({}, Clock::now()));
  while (!is_idle()) step();
  if (failed) throw bad_input("a pinned system prompt cannot be kept: {}", failed->what());
  pins_.emplace_back(tokens.begin(), tokens.end());
  hold_pins();
}

// Starts the trie afresh. The pins went into an empty one in this order, so they get the pages that they filled.
void Scheduler::hold_pins() {
  prefixes_ = PrefixCache(limits_.kv_tokens);
  for (const std::vector<Symbol>& symbols : pins_) {
    PrefixCache::Path path;
    prefixes_.insert(path, symbols, Clock::now()).value();
    slots_.pin_permanently(path.pages);
  }
  slots_.forget_unpinned();
  pinned_by_operator_ = prefixes_.stats().pinned;
}

void Scheduler::add(std::unique_ptr<Sequence>&& sequence) {
  const TokenId highest = std::ranges::max(sequence->prompt.tokens);
  if (static_cast<std::size_t>(highest) >= decoder_.shape().vocabulary) {
    sequence->sink(bad_input("the prompt has token {}, but the model knows only {}; is tokenizer.json its own?",
                             highest, decoder_.shape().vocabulary));
  } else if (sequence->pages_at_most() > capacity()) {
    sequence->sink(
        Error(Fault::context_exceeded,
              fmt::format("the prompt and its answer need {} tokens of KV memory, which holds {}; ask for less",
                          sequence->pages_at_most(), capacity())));
  } else {
    const Batcher::Id id = sequence->id = next_id_++;
    const Sequence& added = *waiting_.emplace(id, std::move(sequence)).first->second;
    queue_.add(id, added.pages_at_most(), added.lane, Clock::now(), added.tenant);
    return;
  }
  sequence.reset();
}

void Scheduler::step() {
  drop_cancelled();
  admit();
  prefill_order_.sort(running_);

  const bool lanes_compete = !is_all_bulk() && running_in(Lane::bulk) != 0;
  if (!lanes_compete) bulk_.reset();
  const Lane lane = is_all_bulk() || bulk_.is_background_turn() ? Lane::bulk : Lane::interactive;
  const Instant start = Clock::now();
  step_lane(lane);
  remove_ended();
  for (const auto& sequence : running_) slots_.hold_end(*sequence);
  if (lanes_compete) bulk_.end_turn(Clock::now() - start);
}

void Scheduler::step_lane(Lane lane) {
  const Instant start = Clock::now();
  TimeShare& streams = lanes_.at(static_cast<std::size_t>(lane)).streams;
  const auto is_stream = [lane](const auto& sequence) { return sequence->lane == lane && sequence->is_decoding(); };
  const auto stream_count = static_cast<std::size_t>(std::ranges::count_if(running_, is_stream));
  const bool has_prefill = stream_count < running_in(lane);
  Batch batch;
  const auto add_streams = [&] {
    std::vector<Sequence*> due;
    for (const auto& sequence : running_) {
      if (is_stream(sequence) && std::ranges::count(batch.prefilling, sequence.get()) == 0)
        due.push_back(sequence.get());
    }
    if (limits_.drafts) add_drafts(due, batch.rows.size(), decoder_.shape());
    for (Sequence* sequence : due) add_rows(batch, *sequence, 1 + sequence->drafted);
  };

  // A pass reads all the weights for one row or for many. No user waits on a bulk stream, so it is batched with
  // prefill.
  if (lane == Lane::bulk) {
    if (!has_prefill || !prefill_or_encode(batch, lane)) add_streams();
    return run(batch);
  }

  const bool competes = stream_count != 0 && has_prefill;
  if (!competes) streams.reset();
  const bool streams_alone = !has_prefill || streams.is_background_turn();
  add_streams();
  if (!streams_alone) prefill_or_encode(batch, lane);
  run(batch);
  if (competes) streams.end_turn(Clock::now() - start);
}

// Prefill and the encoder take turns while both have work, which keeps a step to the length of one. Returns whether
// the encoder had this turn.
bool Scheduler::prefill_or_encode(Batch& batch, Lane lane) {
  bool& encoder_is_next = lanes_.at(static_cast<std::size_t>(lane)).encoder_is_next;
  const auto encode = [&] {
    return tiles_.advance(compute_, running_, lane, is_all_bulk(),
                          [this](Sequence& owner, const Error& error) { end(owner, error); });
  };
  if (std::exchange(encoder_is_next, false) && encode()) return true;
  const std::size_t rows_left = add_prefill(batch, lane);
  // Like a bulk stream, bulk scoring waits for a pass that is due anyway. It has a share even of a full one.
  if (lane == Lane::bulk && batch.prefilling.empty() && encode()) return true;
  add_scoring(batch, lane, std::max(std::min(rows_left, chunk_tokens()), divide_up(step_tokens(), 4)));
  encoder_is_next = !batch.prefilling.empty();
  return batch.prefilling.empty() && encode();
}

// A long step reads the weights fewer times, but every stream pauses for it.
std::size_t Scheduler::chunk_tokens() const {
  const bool has_stream = std::ranges::any_of(
      running_, [](const auto& sequence) { return sequence->lane == Lane::interactive && sequence->is_decoding(); });
  return has_stream ? std::min(limits_.step_tokens, limits_.step_tokens_beside_streams) : limits_.step_tokens;
}

std::size_t Scheduler::step_tokens() const { return chunk_tokens() * (is_all_bulk() ? limits_.bulk_chunks : 1); }

void Scheduler::drop_cancelled() {
  const auto drop = [this](Sequence& sequence) {
    if (sequence.stop.stop_requested()) end(sequence, cancelled());
  };
  for (const auto& [id, sequence] : waiting_) drop(*sequence);
  for (const auto& sequence : running_) drop(*sequence);
  remove_ended();
}

// KV memory is reserved for a sequence's greatest length, so a running sequence is never preempted.
void Scheduler::admit() {
  if (waiting_.empty()) return;
  std::size_t taken = prefixes_.stats().pinned;
  for (const auto& sequence : running_) taken += sequence->pages_at_most() - sequence->computed();
  Batcher::Capacity room{.requests = limits_.max_sequences - running_.size(), .tokens = limits_.kv_tokens - taken};

  // Bulk work leaves a quarter of each for interactive requests, unless it could not run at all otherwise.
  room.bulk_requests = free_for_bulk(room.requests, limits_.max_sequences);
  room.bulk_tokens = free_for_bulk(room.tokens, limits_.kv_tokens - pinned_by_operator_);
  slots_.limit(room, running_);
  start(queue_.take(room, Clock::now()));
  if (running_.empty()) start(queue_.take({.requests = 1, .tokens = room.tokens}, Clock::now()));
}

void Scheduler::start(const std::vector<Batcher::Entry>& batch) {
  running_.reserve(running_.size() + batch.size());  // so that none is lost between the two lists
  for (const Batcher::Entry& entry : batch) {
    Sequence& sequence = *running_.emplace_back(std::move(waiting_.extract(entry.id).mapped()));
    const Instant now = Clock::now();
    sequence.timings.queue = now - sequence.arrival;
    // The last token is always computed, for its logits.
    const auto known = std::span(sequence.symbols).first(sequence.symbols.size() - 1);
    sequence.path = prefixes_.lookup(sequence.path.scope, known, now, resumable_by(sequence));
    slots_.hold_end(sequence);
    sequence.usage.cached_tokens = sequence.computed();
  }
}

PrefixCache::Resumable Scheduler::resumable_by(Sequence& sequence) const {
  return [this, &sequence](std::span<const Page> found) { return slots_.resumable(sequence, found); };
}

// Returns how many of the step's tokens it left.
std::size_t Scheduler::add_prefill(Batch& batch, Lane lane) {
  const std::size_t chunk = chunk_tokens();
  std::size_t budget = step_tokens();
  for (const auto& pointer : running_) {
    Sequence& sequence = *pointer;
    if (sequence.lane != lane || sequence.is_prefilled()) continue;

    // Pages that an earlier sequence adds in this same step can be shared: each layer stores all keys before it reads
    // any.
    const auto rest = std::span(sequence.symbols).subspan(sequence.computed());
    sequence.usage.cached_tokens +=
        prefixes_.follow(sequence.path, rest.first(rest.size() - 1), Clock::now(), resumable_by(sequence));
    slots_.hold_end(sequence);

    // A chunk reads all the weights however short it is, so a sequence waits for the tiles that make a whole one.
    const std::size_t chunk_end = std::min(sequence.symbols.size(), sequence.computed() + chunk);
    if (tiles_.gather(sequence, chunk_end) < chunk_end || budget == 0) continue;
    std::size_t end = std::min(sequence.computed() + budget, chunk_end);
    if (const Tile* tile = sequence.tile_at(end - 1); tile != nullptr && decoder_.shape().longest_whole_tile != 0)
      end = tile->end();
    budget -= std::min(budget, end - sequence.computed());
    prefill_order_.charge(sequence, end - sequence.computed());
    add_rows(batch, sequence, end - sequence.computed());
    batch.prefilling.push_back(&sequence);
  }
  return budget;
}

void Scheduler::add_scoring(Batch& batch, Lane lane, std::size_t budget) const {
  for (const auto& sequence : running_) {
    const bool can_score = sequence->scorer && sequence->scorer->has_seen(ChoiceScorer::kRoot);
    if (sequence->lane != lane || !can_score || budget == 0) continue;
    budget -= std::min(budget, add_branches(batch, *sequence, budget));
  }
}

void Scheduler::add_rows(Batch& batch, Sequence& sequence, std::size_t count) {
  const std::size_t first = sequence.computed();
  const std::size_t added =
      prefixes_.insert(sequence.path, std::span(sequence.symbols).subspan(first, count), Clock::now()).value();
  for (std::size_t position = first; position < first + count; ++position) {
    BatchRow row{.context = Context(sequence.path.pages).first(position + 1),
                 .position = sequence.grid_position(position),
                 .is_cached = position < first + count - added,
                 .wants_logits = position + 1 + sequence.drafted >= sequence.symbols.size()};
    if (const auto* token = std::get_if<TokenId>(&sequence.symbols[position])) {
      row.token = *token;
    } else {
      const std::size_t tile = sequence.tile_from(position);
      const TileEmbedding& embedding = *sequence.embeddings[tile];
      row.embedding = &embedding.values[(position - sequence.prompt.tiles[tile].start) * embedding.width];
      if (decoder_.shape().longest_whole_tile != 0) row.ahead = sequence.prompt.tiles[tile].end() - position - 1;
    }
    batch.rows.push_back(row);
  }
  if (batch.rows.back().wants_logits) batch.readers.push_back({&sequence});
  slots_.bind(sequence, std::span(batch.rows).last(count));
}

// Whole branches, until the budget is spent. Returns how many rows they took.
std::size_t Scheduler::add_branches(Batch& batch, Sequence& sequence, std::size_t budget) const {
  ChoiceScorer& scorer = *sequence.scorer;
  std::map<ChoiceScorer::Node, Page> pages;
  const std::size_t first = batch.rows.size();
  while (batch.rows.size() - first < budget) {
    const std::vector<ChoiceScorer::Node> branch = scorer.take_branch();
    if (branch.empty()) break;
    std::vector<Page>& context = batch.branches.emplace_back(sequence.path.pages);
    context.reserve(context.size() + branch.size());
    const std::size_t before = batch.rows.size();
    for (const ChoiceScorer::Node node : branch) {
      const auto [entry, is_new] = pages.try_emplace(node, static_cast<Page>(limits_.kv_tokens + batch.branch_pages));
      context.push_back(entry->second);
      // Branches share one recurrent state in turn, so each has to walk down from the root.
      if (!is_new && decoder_.shape().state_size == 0) continue;
      batch.branch_pages += is_new ? 1 : 0;
      batch.rows.push_back({.token = scorer.token(node),
                            .context = context,
                            .position = sequence.grid_position(context.size() - 1),
                            .is_cached = !is_new,
                            .wants_logits = is_new && !scorer.has_seen(node)});
      if (batch.rows.back().wants_logits) batch.readers.push_back({&sequence, node});
    }
    slots_.bind_branch(sequence, std::span(batch.rows).subspan(before), static_cast<Page>(limits_.kv_tokens),
                       batch.branches.emplace_back());
  }
  batch.prefilling.push_back(&sequence);
  return batch.rows.size() - first;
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

  std::vector<Matrix> own_logits;
  for (std::size_t first = 0; const Reader& reader : batch.readers) {
    own_logits.push_back(logits.row_range(first, 1 + reader.sequence->drafted));
    first += own_logits.back().rows;
  }
  std::vector<std::vector<AnswerWriter::Step>> steps(batch.readers.size());
  compute_.for_each(steps.size(), [&](std::size_t i, Scratch&) {
    const auto [sequence, node] = batch.readers[i];
    if (sequence->scorer) return sequence->scorer->see(node, {own_logits[i].data, logits.cols});
    steps[i] = write_through_draft(*sequence, own_logits[i]);
  });
  for (std::size_t i = 0; i < steps.size(); ++i) {
    Sequence& sequence = *batch.readers[i].sequence;
    if (sequence.scorer) continue;
    prefixes_.take_back(sequence.path, own_logits[i].rows - steps[i].size());
    for (AnswerWriter::Step& step : steps[i]) emit(sequence, std::move(step));
  }
  for (Sequence* sequence : batch.prefilling) {
    if (sequence->scorer && sequence->is_prefilled()) settle_scores(*sequence);
  }
}

void Scheduler::settle_scores(Sequence& sequence) {
  if (!sequence.scorer->settle()) return;
  try {
    ChoiceScores choice_scores = sequence.scorer->choice_scores();
    for (Event& event : sequence.scorer->answer()) sequence.sink(std::move(event));
    sequence.usage.completion_tokens = sequence.usage.reasoning_tokens + 1;
    end(sequence, Finished{sequence.usage, sequence.timings, std::move(choice_scores)});
  } catch (const Error& error) {
    end(sequence, error);
  }
}

void Scheduler::emit(Sequence& sequence, AnswerWriter::Step step) {
  const Instant now = Clock::now();
  if (sequence.writer.tokens_written() == 1) sequence.first_token = now;
  sequence.symbols.emplace_back(step.token);
  sequence.usage.reasoning_tokens = sequence.writer.reasoning_tokens();
  sequence.start_scoring_if_due();
  const bool is_last = step.is_last();
  for (Event& event : step.events) {
    std::holds_alternative<Error>(event) ? end(sequence, std::move(event)) : sequence.sink(std::move(event));
  }
  if (!is_last) return;
  sequence.usage.completion_tokens = sequence.writer.tokens_written();
  sequence.timings.decode = now - sequence.first_token;
  end(sequence, Finished{sequence.usage, sequence.timings});
}

void Scheduler::end(Sequence& sequence, Event last) {
  if (std::exchange(sequence.ended, true)) return;
  queue_.cancel(sequence.id, Clock::now());
  tiles_.withdraw(sequence);
  slots_.release(sequence);
  prefixes_.release(sequence.path, Clock::now());
  sequence.sink(std::move(last));
}

void Scheduler::remove_ended() {
  std::erase_if(waiting_, [](const auto& entry) { return entry.second->ended; });
  std::erase_if(running_, [](const auto& sequence) { return sequence->ended; });
}

void Scheduler::fail_all(const Error& error) {
  for (const auto& [id, sequence] : waiting_) end(*sequence, error);
  for (const auto& sequence : running_) end(*sequence, error);
  remove_ended();
  hold_pins();  // a step that broke off may have left pages in the trie that it never filled
}

std::size_t Scheduler::running_in(Lane lane) const {
  return static_cast<std::size_t>(std::ranges::count(running_, lane, &Sequence::lane));
}

BackendStats Scheduler::stats() const {
  return {.waiting = {queue_.waiting(Lane::interactive), queue_.waiting(Lane::bulk)},
          .running = {running_in(Lane::interactive), running_in(Lane::bulk)},
          .prefixes = prefixes_.stats(),
          .embeddings = tiles_.stats()};
}

}  // namespace ommat
