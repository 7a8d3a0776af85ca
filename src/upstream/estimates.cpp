#include "upstream/estimates.h"

#include <algorithm>
#include <cmath>

#include "policy/request_check.h"
#include "upstream/rendering.h"

namespace ommat::upstream {
namespace {

constexpr std::size_t kBytesPerToken = 4;
constexpr std::size_t kTokensPerMessage = 4;
constexpr std::size_t kPixelsPerToken = 28 * 28;
constexpr std::size_t kLeastPictureTokens = 64;
constexpr std::size_t kMostPictureTokens = 1280;
constexpr std::size_t kCaptionTokens = 8;
constexpr double kAudioTokensPerSecond = 25;
constexpr std::size_t kAffinityTextBytes = 2048;

std::size_t asset_tokens(const Asset& asset) {
  if (asset.kind == Asset::Kind::audio) {
    return static_cast<std::size_t>(std::ceil(asset.sound.duration_seconds * kAudioTokensPerSecond));
  }
  const std::size_t most = asset.detail == Detail::low ? kLeastPictureTokens : kMostPictureTokens;
  const std::size_t picture =
      std::clamp<std::size_t>(pixels_in(sent_size(asset)) / kPixelsPerToken, kLeastPictureTokens, most);
  return asset.frames.size() * (picture + (asset.kind == Asset::Kind::video ? kCaptionTokens : 0));
}

}  // namespace

std::size_t estimate_prompt_tokens(const Request& request, std::span<const Asset> assets) {
  std::size_t tokens = divide_up(text_bytes(request), kBytesPerToken);
  for (const Asset& asset : assets) tokens += asset_tokens(asset);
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
    if (const auto* audio = std::get_if<Audio>(&part)) return hasher.add(*audio->file).fingerprint();
    text.append(std::get<std::string>(part), 0, kAffinityTextBytes - text.size());
  }
  return hasher.add_field(text).fingerprint();
}

}  // namespace ommat::upstream
