#include "admission/prompt.h"

#include <algorithm>

#include "media/picture.h"
#include "policy/request_check.h"

namespace ommat {
namespace {

std::vector<MediaLayout> lay_out(const std::vector<const Picture*>& pictures, const ChatFormat& format) {
  if (!pictures.empty() && format.preprocessor() == nullptr) {
    throw bad_input("{}: this model reads only text; choose a vision model, such as SmolVLM", pictures.front()->name);
  }
  std::vector<MediaLayout> layouts;
  layouts.reserve(pictures.size());
  for (const Picture* picture : pictures) {
    layouts.push_back(
        format.preprocessor()->lay_out(probe_picture(*picture->file, picture->name).size, picture->detail));
  }
  return layouts;
}

// Users' text never yields the media token, so every one in the prompt comes from a picture's markup.
std::vector<Tile> place_tiles(std::span<const TokenId> tokens, std::span<const MediaLayout> layouts, TokenId media) {
  std::vector<Tile> tiles;
  std::size_t wanted = 0;
  for (std::size_t picture = 0; picture < layouts.size(); ++picture) {
    for (const Size grid : layouts[picture].tiles) {
      const auto count = static_cast<std::size_t>(grid.width) * grid.height;
      const auto rest = tokens.subspan(tiles.empty() ? 0 : std::min(tiles.back().end(), tokens.size()));
      const auto start = static_cast<std::size_t>(std::ranges::find(rest, media) - tokens.begin());
      tiles.push_back({.start = start, .tokens = count, .picture = picture, .columns = grid.width});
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

std::size_t room_for_answer(const Prompt& prompt, std::optional<std::size_t> asked, std::size_t context_length) {
  const std::size_t used = prompt.tokens.size();
  if (used >= context_length) {
    const char* advice = prompt.tiles.empty() ? "shorten it" : "shorten it, or use fewer pictures or a lower detail";
    throw Error(Fault::context_exceeded,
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
      context_length_(files.family.context_length(files.config)),
      identity_(Hasher().add_field(files.folder.string()).add_number(static_cast<int>(precision)).fingerprint()) {}

Prompt PromptMaker::weigh(const Request& request, std::size_t kv_tokens) const {
  check_request(request, format_.tokenizer().size(),
                std::min(kMaxPromptBytes, context_length_ * kMaxBytesPerContextToken));
  const std::vector<MediaLayout> layouts = lay_out(pictures_in(request), format_);
  Prompt prompt{.tokens = format_.tokenize(request, layouts)};
  if (prompt.tokens.empty()) throw bad_input("the prompt has no tokens; give some text");
  if (format_.media_token()) prompt.tiles = place_tiles(prompt.tokens, layouts, *format_.media_token());
  prompt.max_tokens = room_for_answer(prompt, request.max_tokens, std::min(context_length_, kv_tokens));
  return prompt;
}

std::vector<TokenId> PromptMaker::system_prefix(const std::string& system) const {
  const auto followed_by = [&](const char* question) {
    return weigh({.messages = {{"system", {system}}, {"user", {question}}}}).tokens;
  };
  std::vector<TokenId> tokens = followed_by("a");
  tokens.erase(std::ranges::mismatch(tokens, followed_by("(")).in1, tokens.end());
  return tokens;
}

void PromptMaker::load_tiles(Prompt& prompt, const Request& request, const std::stop_token& stop) const {
  const std::vector<const Picture*> pictures = pictures_in(request);
  for (std::size_t index = 0; index < pictures.size(); ++index) {
    if (stop.stop_requested()) throw cancelled();
    const Picture& picture = *pictures[index];
    std::vector<Image> cut = format_.preprocessor()->cut(decode_picture(*picture.file, picture.name), picture.detail);
    const auto tiles = std::ranges::equal_range(prompt.tiles, index, {}, &Tile::picture);
    if (tiles.size() != cut.size()) {
      throw bad_input("{}: its header implies {} tiles, but its pixels give {}; save it again", picture.name,
                      tiles.size(), cut.size());
    }
    for (std::size_t i = 0; i < cut.size(); ++i) {
      Tile& tile = tiles.begin()[static_cast<std::ptrdiff_t>(i)];
      Hasher hasher;
      hasher.add(identity_).add_field(request.cache_salt).add_number(cut[i].size.width).add_number(cut[i].size.height);
      tile.fingerprint = hasher.add(cut[i].pixels).fingerprint();
      if (request.on_tile) request.on_tile(index, cut[i]);
      Frames frames(1);
      frames.front() = std::move(cut[i]);
      tile.pixels = std::make_shared<const Frames>(std::move(frames));
    }
  }
}

}  // namespace ommat
