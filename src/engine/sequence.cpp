#include "engine/sequence.h"

#include <algorithm>

namespace ommat {

Sequence::Sequence(const Request& request, std::size_t choice, Prompt made, const ChatFormat& format, EventSink events,
                   std::stop_token cancel)
    : lane(request.lane),
      prompt(std::move(made)),
      writer(request, choice, prompt.max_tokens, format),
      sink(std::move(events)),
      stop(std::move(cancel)),
      symbols(prompt.tokens.begin(), prompt.tokens.end()),
      path{.scope = Hasher().add_field(request.cache_salt).fingerprint()},
      embeddings(prompt.tiles.size()),
      usage{.prompt_tokens = prompt.tokens.size()} {
  for (const Tile& tile : prompt.tiles) {
    std::ranges::fill(std::span(symbols).subspan(tile.start, tile.tokens), Symbol(tile.fingerprint));
    usage.media_tokens += tile.tokens;
  }
}

std::size_t Sequence::tile_from(std::size_t position) const {
  return static_cast<std::size_t>(std::ranges::upper_bound(prompt.tiles, position, {}, &Tile::end) -
                                  prompt.tiles.begin());
}

}  // namespace ommat
