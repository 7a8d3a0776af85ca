#pragma once

#include <cstdint>
#include <optional>
#include <stop_token>
#include <vector>

#include "admission/prompt.h"
#include "base/events.h"
#include "engine/answer_writer.h"
#include "policy/embedding_cache.h"
#include "policy/prefix_cache.h"

namespace ommat {

// One choice of one request inside the engine.
struct Sequence {
  Sequence(const Request& request, std::size_t choice, Prompt made, const ChatFormat& format, EventSink events,
           std::stop_token cancel);

  // How many of its tokens are in KV memory.
  [[nodiscard]] std::size_t computed() const { return path.pages.size(); }
  [[nodiscard]] bool is_decoding() const { return computed() >= prompt.tokens.size(); }
  // The answer's last token is never fed back.
  [[nodiscard]] std::size_t pages_at_most() const { return prompt.tokens.size() + prompt.max_tokens - 1; }

  // The first tile that ends after `position`, or the number of tiles.
  [[nodiscard]] std::size_t tile_from(std::size_t position) const;

  std::uint64_t id = 0;
  Lane lane;
  Prompt prompt;
  AnswerWriter writer;
  EventSink sink;
  std::stop_token stop;

  std::vector<Symbol> symbols;  // of the prompt, and of the answer so far
  PrefixCache::Path path;
  std::vector<SharedEmbedding> embeddings;  // for each tile, from its encoding until its prefill
  std::optional<std::size_t> awaited_tile;  // claimed in the embedding cache
  bool ended = false;

  Instant arrival = Clock::now();
  Instant first_token;
  Usage usage;
  Timings timings;
};

}  // namespace ommat
