#include "upstream/weighing.h"

#include <algorithm>

#include "media/picture.h"
#include "policy/request_check.h"

namespace ommat::upstream {
namespace {

constexpr std::size_t kBytesPerToken = 4;
constexpr std::size_t kTokensPerMessage = 4;
constexpr std::size_t kPixelsPerToken = 28 * 28;
constexpr std::size_t kLeastPictureTokens = 64;
constexpr std::size_t kMostPictureTokens = 1280;
constexpr std::size_t kAffinityTextBytes = 2048;

std::size_t picture_tokens(const Picture& picture) {
  const Size size = probe_picture(*picture.file, picture.name).size;
  if (picture.detail == Detail::low) return kLeastPictureTokens;
  const std::size_t pixels = static_cast<std::size_t>(size.width) * static_cast<std::size_t>(size.height);
  return std::clamp(pixels / kPixelsPerToken, kLeastPictureTokens, kMostPictureTokens);
}

}  // namespace

std::size_t estimate_prompt_tokens(const Request& request) {
  std::size_t tokens = (text_bytes(request) + kBytesPerToken - 1) / kBytesPerToken;
  for (const Picture* picture : pictures_in(request)) tokens += picture_tokens(*picture);
  return tokens + kTokensPerMessage * request.messages.size();
}

Fingerprint affinity_of(const Request& request) {
  Hasher hasher;
  hasher.add_field(request.cache_salt);
  const auto first_user = std::ranges::find(request.messages, "user", &Message::role);
  const Message& opening = first_user == request.messages.end() ? request.messages.front() : *first_user;
  std::string text;
  for (const Part& part : opening.parts) {
    if (const auto* picture = std::get_if<Picture>(&part)) return hasher.add(*picture->file).fingerprint();
    text.append(std::get<std::string>(part), 0, kAffinityTextBytes - text.size());
  }
  return hasher.add_field(text).fingerprint();
}

}  // namespace ommat::upstream
