#include "engine/caption_tokenizer.h"

#include "base/ascii.h"
#include "base/unicode.h"
#include "base/units.h"
#include "base/utf8.h"
#include "chat/tokenizer_files.h"
#include "models/config.h"

namespace ommat {
namespace {

constexpr std::size_t kMaxCaptionBytes = 64 * kKiB;

// Not case folding, which would respell letters that are lower case already, such as ß.
std::string in_lower_case(std::string_view text) {
  std::wstring points = code_points(text);
  for (wchar_t& point : points) point = lower_case(point);
  return to_utf8(points);
}

}  // namespace

CaptionTokenizer::CaptionTokenizer(const std::filesystem::path& folder, std::size_t length, std::size_t vocabulary)
    : tokenizer_(read_tokenizer(folder / "tokenizer.json")), length_(length) {
  if (tokenizer_.size() > vocabulary) {
    throw bad_input("{}: tokenizer.json has {} tokens, but the model has {}; are both from one model?", folder.string(),
                    tokenizer_.size(), vocabulary);
  }
  lowers_case_ = Config::read_if_present(folder / "tokenizer_config.json").flag("do_lower_case", true);
  std::map<std::string, std::string> spellings = special_tokens_in(folder);
  const auto named = [&](const char* name) {
    if (const std::optional<TokenId> token = tokenizer_.find(spellings[name])) return *token;
    throw bad_input("{}: its tokenizer has no {}; copy tokenizer_config.json from the model", folder.string(), name);
  };
  end_ = named("eos_token");
  padding_ = named("pad_token");
}

std::vector<TokenId> CaptionTokenizer::encode(std::string_view text) const {
  if (ascii::trim(text).empty()) throw bad_input("a text to embed is empty; give a word or a phrase");
  if (!is_utf8(text)) throw bad_input("a text to embed is not UTF-8; check its encoding");
  const auto too_long = [&](std::size_t count, const char* unit) {
    return Error(Fault::context_exceeded,
                 fmt::format("the text '{:.40}...' has {} {}, but the embedding model reads {} tokens; shorten it",
                             text, count, unit, length_));
  };
  if (text.size() > kMaxCaptionBytes) throw too_long(text.size(), "bytes");
  std::vector<TokenId> tokens = tokenizer_.leading_tokens();
  const std::string spelling = tokenizer_.quote(lowers_case_ ? in_lower_case(text) : text);
  for (const TokenId token : tokenizer_.encode(spelling)) tokens.push_back(token);
  tokens.push_back(end_);
  if (tokens.size() > length_) throw too_long(tokens.size(), "tokens");
  tokens.resize(length_, padding_);
  return tokens;
}

}  // namespace ommat
