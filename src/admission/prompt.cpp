#include "admission/prompt.h"

#include <algorithm>
#include <utility>

#include "admission/decode_cache.h"
#include "admission/intake.h"
#include "admission/prompt_too_long.h"
#include "admission/tiling.h"
#include "base/notice.h"
#include "policy/request_check.h"

namespace ommat {
namespace {

// Users' text never yields the media token, so every one in the prompt comes from a picture's markup.
std::vector<Tile> place_tiles(std::span<const TokenId> tokens, const Tiling& tiling, TokenId media) {
  const std::span<const MediaLayout> layouts = tiling.layouts();
  std::vector<Tile> tiles;
  std::size_t wanted = 0;
  for (std::size_t index = 0; index < layouts.size(); ++index) {
    for (const Size grid : layouts[index].tiles) {
      const std::size_t count = pixels_in(grid);
      const auto rest = tokens.subspan(tiles.empty() ? 0 : std::min(tiles.back().end(), tokens.size()));
      const auto start = static_cast<std::size_t>(std::ranges::find(rest, media) - tokens.begin());
      tiles.push_back({.start = start, .tokens = count, .picture = tiling.asset_of(index), .columns = grid.width});
      wanted += count;
    }
  }
  if (const auto found = static_cast<std::size_t>(std::ranges::count(tokens, media)); found != wanted) {
    throw bad_input(
        "the prompt has {} media placeholders, but its pictures have {} tokens; is tokenizer.json this "
        "model's own?",
        found, wanted);
  }
  return tiles;
}

// Reasoning takes what a capped answer leaves of the context, or else half of it.
std::size_t tokens_for_reasoning(const Prompt& prompt, const Request& request, const ChatFormat& format,
                                 std::size_t context_length) {
  const std::optional<ThinkingFormat>& thinking = format.thinking();
  if (!thinking && request.thinking.enabled == true) raise_notice("the model does not think, so answers came at once");
  if (!thinking || !thinking->is_on(request)) return 0;
  const std::size_t room = context_length - std::min(context_length, prompt.tokens.size() + thinking->tag_tokens());
  const std::size_t spare = request.max_tokens ? room - std::min(room, *request.max_tokens) : room / 2;
  return thinking->tag_tokens() + std::min(max_thinking_tokens(request.thinking), spare);
}

std::size_t tokens_for_answer(const Prompt& prompt, std::optional<std::size_t> asked, std::size_t context_length) {
  const std::size_t used = prompt.tokens.size() + prompt.max_reasoning_tokens;
  if (used >= context_length) {
    const char* advice =
        prompt.tiles.empty() ? "shorten it" : "shorten it, or use fewer pictures, pages or frames, or a lower detail";
    throw PromptTooLong(prompt.tokens.size(),
                        fmt::format("the prompt has {} tokens, but the context holds {} with the answer; {}", used,
                                    context_length, advice));
  }
  if (asked > context_length - used) {
    throw Error(Fault::context_exceeded,
                fmt::format("the prompt's {} tokens and an answer of {} exceed the context of {}; ask for {} at most",
                            used, *asked, context_length, context_length - used));
  }
  return asked.value_or(context_length - used);
}

}  // namespace

PromptMaker::PromptMaker(const ModelFiles& files, Precision precision)
    : format_(files),
      context_length_(files.context_length()),
      identity_(Hasher().add_field(files.folder.string()).add_number(static_cast<int>(precision)).fingerprint()),
      token_pixels_(format_.preprocessor() == nullptr ? 0 : pixels_per_token(*format_.preprocessor())),
      backend_id_(decode_cache().new_backend_id()) {}

Prompt PromptMaker::validate(const Request& request, std::size_t kv_tokens) const {
  check_request(request, format_.tokenizer().size(),
                std::min(kMaxPromptBytes, context_length_ * kMaxBytesPerContextToken));
  // A document model knows pages only at its own size, and invents the text of a smaller one.
  const Detail auto_detail = format_.is_document_model() ? Detail::high : Detail::automatic;
  auto tiling = std::make_shared<const Tiling>(request, format_.preprocessor(), token_pixels_, auto_detail);
  Prompt prompt{.tokens = format_.tokenize(tiling->with_frames_as_pictures(request), tiling->layouts())};
  if (prompt.tokens.empty()) throw bad_input("the prompt has no tokens; give some text");
  if (format_.media_token()) prompt.tiles = place_tiles(prompt.tokens, *tiling, *format_.media_token());
  const std::size_t context_length = std::min(context_length_, kv_tokens);
  prompt.max_reasoning_tokens = tokens_for_reasoning(prompt, request, format_, context_length);
  prompt.max_tokens = tokens_for_answer(prompt, request.max_tokens, context_length);
  check_plan(tiling->assets());
  prompt.tiling = std::move(tiling);
  return prompt;
}

std::vector<TokenId> PromptMaker::system_prefix(const std::string& system) const {
  const auto followed_by = [&](const char* question) {
    return validate({.messages = {{"system", {system}}, {"user", {question}}}}).tokens;
  };
  std::vector<TokenId> tokens = followed_by("a");
  tokens.erase(std::ranges::mismatch(tokens, followed_by("(")).in1, tokens.end());
  return tokens;
}

std::vector<std::string> PromptMaker::load_tiles(Prompt& prompt, const Request& request,
                                                 const std::stop_token& stop) const {
  // The engine's copies of the prompt are not to keep the files alive.
  const std::shared_ptr<const Tiling> tiling = std::exchange(prompt.tiling, nullptr);
  if (!tiling) return {};
  std::vector<std::string> text_layers = tiling->load(prompt.tiles, request, identity_, backend_id_, stop);
  if (!request.on_tile) return text_layers;
  for (const Tile& tile : prompt.tiles) {
    for (const Image& frame : *tile.pixels) request.on_tile(tile.picture, frame);
  }
  return text_layers;
}

}  // namespace ommat
