#include "engine/sequence.h"

#include <algorithm>

#include "engine/drafts.h"

namespace ommat {

Sequence::Sequence(const Request& request, std::size_t choice, Prompt made, const ChatFormat& format, EventSink events,
                   std::stop_token cancel)
    : lane(request.lane),
      tenant(request.tenant),
      prompt(std::move(made)),
      writer(request, choice, prompt, format),
      drafter(drafter_for(request, prompt, format.tokenizer())),
      sink(std::move(events)),
      stop(std::move(cancel)),
      symbols(prompt.tokens.begin(), prompt.tokens.end()),
      path{.scope = Hasher().add_field(request.cache_salt).fingerprint()},
      embeddings(prompt.tiles.size()),
      usage{.prompt_tokens = prompt.tokens.size()} {
  for (const Tile& tile : prompt.tiles) {
    std::ranges::fill(std::span(symbols).subspan(tile.start, tile.tokens), Symbol(tile.fingerprint));
    usage.media_tokens += tile.tokens;
    const auto columns = static_cast<std::size_t>(tile.columns);
    places_saved.push_back(places_saved.back() + tile.tokens - std::max(columns, tile.tokens / columns));
  }
  messages_end = prompt.tokens.size();
  while (messages_end != 0 && !format.ends_answer(prompt.tokens[messages_end - 1])) --messages_end;
  if (request.answer_choices.empty()) return;
  (writer.is_reasoning() ? later_scorer : scorer).emplace(request.answer_choices, format);
  prompt.max_tokens = 1;  // its branches have pages of their own
}

void Sequence::start_scoring_if_due() {
  if (!later_scorer || writer.is_reasoning()) return;
  scorer.swap(later_scorer);
  while (prompt.tokens.size() < symbols.size())
    prompt.tokens.push_back(std::get<TokenId>(symbols[prompt.tokens.size()]));
  prompt.max_reasoning_tokens = 0;
}

std::size_t Sequence::tile_from(std::size_t position) const {
  return static_cast<std::size_t>(std::ranges::upper_bound(prompt.tiles, position, {}, &Tile::end) -
                                  prompt.tiles.begin());
}

const Tile* Sequence::tile_at(std::size_t position) const {
  const std::size_t index = tile_from(position);
  return index < prompt.tiles.size() && prompt.tiles[index].start <= position ? &prompt.tiles[index] : nullptr;
}

GridPosition Sequence::grid_position(std::size_t position) const {
  const Tile* tile = tile_at(position);
  const std::size_t inside = tile == nullptr ? 0 : position - tile->start;
  const std::size_t columns = tile == nullptr ? 1 : static_cast<std::size_t>(tile->columns);
  const std::size_t time = position - inside - places_saved[tile_from(position)];
  return {time, time + inside / columns, time + inside % columns};
}

}  // namespace ommat
