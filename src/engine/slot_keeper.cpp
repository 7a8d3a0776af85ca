#include "engine/slot_keeper.h"

#include <algorithm>
#include <cstdint>

#include "policy/interactive_share.h"

namespace ommat {
namespace {

// A stream's rows in one pass, with its drafts.
constexpr std::size_t kMostStreamRows = 32;

// So another question about a long text starts near the text's end.
constexpr std::size_t kTokensBetweenStates = 2048;

// Whether other requests are likely to diverge from this one after `length` tokens.
bool is_worth_a_state(const Sequence& sequence, std::size_t length) {
  const std::vector<Tile>& tiles = sequence.prompt.tiles;
  const std::size_t next = sequence.tile_from(length);
  const bool ends_picture = next != 0 && tiles[next - 1].end() == length &&
                            (next == tiles.size() || tiles[next].picture != tiles[next - 1].picture);
  // A next turn may rewrite what the template put after the last message, as Qwen3.5's does. Bulk work has none.
  const bool ends_messages = length == sequence.messages_end && sequence.lane == Lane::interactive;
  // The last token of a repeated prompt is computed again, for its logits.
  const bool ends_prompt = length + 1 == sequence.prompt.tokens.size();
  return ends_picture || ends_messages || ends_prompt || length == sequence.slots.fork ||
         length % kTokensBetweenStates == 0;
}

}  // namespace

SlotNeeds::SlotNeeds(const Decoder::Shape& shape, std::size_t step_tokens) {
  if (shape.state_size != 0) {
    bytes = shape.state_size * sizeof(float);
    reach = 1;
    per_sequence = 2;  // it pins only one, but running sequences are not to crowd out the saved states
  } else if (!shape.sliding_kv.layers.empty()) {
    bytes = shape.sliding_kv.page_bytes();
    reach = shape.window - 1;
    per_sequence = reach + std::max(step_tokens + shape.longest_whole_tile, kMostStreamRows);
  }
}

SlotKeeper::SlotKeeper(const Decoder::Shape& shape, std::size_t slots, std::size_t step_tokens)
    : needs_(shape, step_tokens), is_recurrent_(shape.state_size != 0), slots_(slots), cache_(slots) {}

std::size_t SlotKeeper::longest_sequence() const { return available() < needs_.per_sequence ? available() : SIZE_MAX; }

// A sequence reserves per_sequence slots, or one for each token if that is less. So either bound is enough.
void SlotKeeper::limit(Batcher::Capacity& room, std::span<const std::unique_ptr<Sequence>> running) const {
  if (needs_.per_sequence == 0) return;
  std::size_t free = available();
  for (const auto& sequence : running) free -= std::min(sequence->pages_at_most(), needs_.per_sequence);
  const auto fit = [this](std::size_t slots, std::size_t& requests, std::size_t& tokens) {
    if (slots >= needs_.per_sequence) {
      requests = std::min(requests, slots / needs_.per_sequence);
    } else {
      tokens = std::min(tokens, slots);
    }
  };
  fit(free, room.requests, room.tokens);
  fit(free_for_bulk(free, available()), room.bulk_requests, room.bulk_tokens);
}

std::size_t SlotKeeper::resumable(Sequence& sequence, std::span<const Page> found) const {
  if (needs_.reach == 0) return found.size();
  std::size_t most = 0;
  std::size_t with_slots = needs_.reach;  // in a row; the sequence holds those before its own end
  for (std::size_t count = 1; count <= found.size(); ++count) {
    with_slots = cache_.has(found[count - 1]) ? with_slots + 1 : 0;
    if (with_slots >= needs_.reach) most = count;
  }
  if (most < found.size()) sequence.slots.fork = sequence.computed() + found.size();
  return most;
}

void SlotKeeper::hold_end(Sequence& sequence) {
  if (needs_.bytes == 0) return;
  auto& [slots, first_held, fork] = sequence.slots;
  const std::size_t end = sequence.computed();
  const std::size_t first = end - std::min(end, needs_.reach);
  for (; slots.size() > end; slots.pop_back()) cache_.unpin(slots.back());  // rejected drafts
  for (; first_held < std::min(first, slots.size()); ++first_held) cache_.unpin(slots[first_held]);
  slots.resize(std::max(first, slots.size()));
  first_held = first;
  while (slots.size() < end) slots.push_back(cache_.pin(sequence.path.pages[slots.size()]));
}

// A conversation may go on from where its answer ended.
void SlotKeeper::release(Sequence& sequence) {
  auto& [slots, first_held, fork] = sequence.slots;
  for (; first_held < slots.size(); ++first_held) {
    if (sequence.lane == Lane::interactive) cache_.save(slots[first_held]);
    cache_.unpin(slots[first_held]);
  }
}

void SlotKeeper::bind(Sequence& sequence, std::span<BatchRow> rows) {
  if (needs_.bytes == 0) return;
  for (const BatchRow& row : rows) {
    if (!row.is_cached) cache_.forget(row.context.back());
  }
  sequence.slots.by_position.reserve(std::max(sequence.pages_at_most(), sequence.computed()));  // rows point into it
  is_recurrent_ ? bind_states(sequence, rows) : bind_window(sequence, rows);
}

// The decoder takes rows in order, so a state can be given away as soon as its row is bound. One that is neither saved
// nor shared comes straight back, and is updated in place. No state is ever copied.
void SlotKeeper::bind_states(Sequence& sequence, std::span<BatchRow> rows) {
  auto& [slots, first_held, fork] = sequence.slots;
  for (BatchRow& row : rows) {
    row.state_before = slots.empty() ? static_cast<Slot>(slots_) : slots.back();
    if (!slots.empty()) cache_.unpin(slots[first_held++]);
    row.state_after = slots.emplace_back(cache_.pin(row.context.back()));
    if (is_worth_a_state(sequence, slots.size())) cache_.save(row.state_after);
  }
}

// A page that has left the window stays until its slot is needed, so a recent prefix can be resumed anywhere.
void SlotKeeper::bind_window(Sequence& sequence, std::span<BatchRow> rows) {
  std::vector<Slot>& slots = sequence.slots.by_position;
  for (BatchRow& row : rows) {
    row.is_window_cached = cache_.has(row.context.back());
    cache_.save(slots.emplace_back(cache_.pin(row.context.back())));
    row.window = slots;
  }
}

void SlotKeeper::bind_branch(const Sequence& sequence, std::span<BatchRow> rows, Page first_spare,
                             std::vector<Slot>& window) const {
  if (needs_.bytes == 0 || rows.empty()) return;
  if (is_recurrent_) {
    for (BatchRow& row : rows) row.state_before = row.state_after = static_cast<Slot>(slots_ + 1);
    rows.front().state_before = sequence.slots.by_position.back();
    return;
  }
  window = sequence.slots.by_position;
  for (const Page page : rows.back().context.subspan(window.size()))
    window.push_back(static_cast<Slot>(slots_) + (page - first_spare));
  for (BatchRow& row : rows) row.window = Context(window).first(row.context.size());
}

void SlotKeeper::pin_permanently(std::span<const Page> pages) {
  for (const Page page : pages.last(std::min(pages.size(), needs_.reach))) {
    if (permanent_pins_.insert(page).second) cache_.pin(page);
  }
}

}  // namespace ommat
