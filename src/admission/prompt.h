#pragma once

#include <memory>
#include <stop_token>
#include <string>
#include <vector>

#include "base/hash.h"
#include "base/image.h"
#include "base/request.h"
#include "chat/chat_format.h"

namespace ommat {

class Tiling;

// The run of a prompt's tokens that one tile's embedding stands in for.
struct Tile {
  std::size_t start = 0;
  std::size_t tokens = 0;
  std::size_t picture = 0;               // its picture's or video's place among the request's media
  int columns = 1;                       // of the grid that its tokens stand for
  std::shared_ptr<const Frames> pixels;  // dropping the last pointer gives their bytes back to the budget
  Fingerprint fingerprint{};

  [[nodiscard]] std::size_t end() const { return start + tokens; }
};

// A request as the model takes it.
struct Prompt {
  std::vector<TokenId> tokens;
  std::vector<Tile> tiles;
  std::size_t max_tokens = 0;            // of the answer
  std::shared_ptr<const Tiling> tiling;  // until the tiles are loaded
  std::size_t max_reasoning_tokens = 0;  // with its tags; 0 if the model is not to think
};

// Turns requests into prompts for one model. It needs no weights, and any number of threads may use it at once.
class PromptMaker {
 public:
  PromptMaker(const ModelFiles& files, Precision precision);

  // Checks a request and its memory plan, and counts its tokens, from headers alone. The tiles have no pixels yet.
  [[nodiscard]] Prompt validate(const Request& request, std::size_t kv_tokens = SIZE_MAX) const;

  // The tokens that every conversation with this system prompt starts with.
  [[nodiscard]] std::vector<TokenId> system_prefix(const std::string& system) const;

  // Decodes the media, and gives each tile its pixels and its fingerprint. It waits while other prompts' tiles fill the
  // memory budget, so a thread must submit one prompt before it loads the next. Returns the pages' text layers.
  std::vector<std::string> load_tiles(Prompt& prompt, const Request& request, const std::stop_token& stop = {}) const;

  [[nodiscard]] const ChatFormat& format() const { return format_; }
  [[nodiscard]] std::size_t context_length() const { return context_length_; }

 private:
  ChatFormat format_;
  std::size_t context_length_;
  Fingerprint identity_;  // of the model and its precision
  std::uint64_t token_pixels_;
  std::uint64_t backend_id_;  // in the decode cache
};

}  // namespace ommat
