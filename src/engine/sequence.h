#pragma once

#include <cstdint>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "admission/prompt.h"
#include "base/events.h"
#include "engine/answer_writer.h"
#include "engine/choice_scorer.h"
#include "policy/drafter.h"
#include "policy/embedding_cache.h"
#include "policy/prefix_cache.h"
#include "policy/slot_cache.h"

namespace ommat {

// A sequence's recurrent state, or its pages of the sliding layers.
struct HeldSlots {
  std::vector<Slot> by_position;
  std::size_t first_held = 0;  // those before it are no longer the sequence's
  std::size_t fork = 0;        // the length of a cached prefix that could not be resumed
};

// One choice of one request inside the engine.
struct Sequence {
  Sequence(const Request& request, std::size_t choice, Prompt made, const ChatFormat& format, EventSink events,
           std::stop_token cancel);

  // How many of its tokens are in KV memory.
  [[nodiscard]] std::size_t computed() const { return path.pages.size(); }
  [[nodiscard]] bool is_prefilled() const { return computed() >= prompt.tokens.size(); }
  [[nodiscard]] bool is_decoding() const { return is_prefilled() && !scorer; }
  // The answer's last token is never fed back.
  [[nodiscard]] std::size_t pages_at_most() const {
    return prompt.tokens.size() + prompt.max_reasoning_tokens + prompt.max_tokens - 1;
  }

  // After each token that it writes. Once its reasoning is over, that becomes part of the prompt of its choices.
  void start_scoring_if_due();

  // The first tile that ends after `position`, or the number of tiles.
  [[nodiscard]] std::size_t tile_from(std::size_t position) const;
  // The tile that `position` lies in, if any.
  [[nodiscard]] const Tile* tile_at(std::size_t position) const;
  [[nodiscard]] GridPosition grid_position(std::size_t position) const;

  std::uint64_t id = 0;
  Lane lane;
  std::string tenant;
  Prompt prompt;
  AnswerWriter writer;
  std::optional<ChoiceScorer> scorer;        // answers in the writer's place
  std::optional<ChoiceScorer> later_scorer;  // while the writer reasons
  std::optional<Drafter> drafter;
  EventSink sink;
  std::stop_token stop;

  std::vector<Symbol> symbols;  // of the prompt, and of the answer so far
  std::size_t drafted = 0;      // during a pass, so many of the last symbols are a draft
  PrefixCache::Path path;
  HeldSlots slots;
  std::size_t messages_end = 0;                 // how many of the prompt's tokens come before the answer's heading
  std::vector<SharedEmbedding> embeddings;      // for each tile, from its encoding until its prefill
  std::optional<std::size_t> awaited_tile;      // claimed in the embedding cache
  std::vector<std::size_t> places_saved = {0};  // by the grids of the first N tiles, against a place for each token
  bool ended = false;

  Instant arrival = Clock::now();
  Instant first_token;
  Usage usage;
  Timings timings;
};

}  // namespace ommat
