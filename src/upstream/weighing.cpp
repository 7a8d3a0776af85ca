#include "upstream/weighing.h"

#include <algorithm>
#include <limits>

#include "base/error.h"
#include "base/utf8.h"
#include "media/picture.h"
#include "policy/sampler.h"

namespace ommat::upstream {
namespace {

constexpr std::size_t kBytesPerToken = 4;
constexpr std::size_t kTokensPerMessage = 4;
constexpr std::size_t kPixelsPerToken = 28 * 28;
constexpr std::size_t kLeastPictureTokens = 64;
constexpr std::size_t kMostPictureTokens = 1280;
constexpr std::size_t kAffinityTextBytes = 2048;

std::size_t text_bytes(const Request& request) {
  std::size_t bytes = 0;
  for (const Message& message : request.messages) {
    for (const Part& part : message.parts) {
      if (const auto* text = std::get_if<std::string>(&part)) bytes += text->size();
    }
    for (const ToolCall& call : message.tool_calls) bytes += call.name.size() + call.arguments.size();
  }
  for (const Tool& tool : request.tool_use.tools) {
    bytes += tool.name.size() + tool.description.size() + tool.parameters.size();
  }
  return bytes;
}

void check_messages(const Request& request) {
  if (request.messages.empty()) throw bad_input("the request has no messages; give at least one");
  for (const Message& message : request.messages) {
    for (const Part& part : message.parts) {
      if (const auto* text = std::get_if<std::string>(&part); text != nullptr && !is_utf8(*text)) {
        throw bad_input("the {} message is not valid UTF-8; convert it, for one with iconv", message.role);
      }
    }
  }
  if (const std::size_t bytes = text_bytes(request); bytes > kMaxPromptBytes) {
    throw Error(Fault::context_exceeded, fmt::format("the messages hold {} of text, over the limit of {}; shorten them",
                                                     format_size(bytes), format_size(kMaxPromptBytes)));
  }
  if (const std::size_t count = pictures_in(request).size(); count > kMaxPictures) {
    throw bad_input("the request has {} pictures, over the limit of {}; send fewer", count, kMaxPictures);
  }
}

void check_settings(const Request& request) {
  check_sampling(request.sampling, /*vocabulary=*/std::numeric_limits<std::int32_t>::max());
  if (request.max_tokens == 0U) throw bad_input("max_tokens is 0; ask for at least 1");
  if (const int top = request.top_logprobs.value_or(0); top < 0 || top > kMaxTopLogprobs) {
    throw bad_input("top_logprobs is {}; give a number from 0 to {}", top, kMaxTopLogprobs);
  }
  if (request.choices == 0 || request.choices > kMaxChoices) {
    throw bad_input("n is {}; give a number from 1 to {}", request.choices, kMaxChoices);
  }
  const auto is_unfit = [](const std::string& stop) {
    return stop.empty() || stop.size() > kMaxStopBytes || !is_utf8(stop);
  };
  if (request.stop.size() > kMaxStopStrings || std::ranges::any_of(request.stop, is_unfit)) {
    throw bad_input("stop takes up to {} UTF-8 strings of 1 to {} bytes; give fewer or other ones", kMaxStopStrings,
                    kMaxStopBytes);
  }
  if (request.constraint) throw bad_input("a token constraint cannot be sent to an upstream; give a JSON Schema");
}

std::size_t picture_tokens(const Picture& picture) {
  const Size size = probe_picture(*picture.file, picture.name).size;
  if (picture.detail == Detail::low) return kLeastPictureTokens;
  const std::size_t pixels = static_cast<std::size_t>(size.width) * static_cast<std::size_t>(size.height);
  return std::clamp(pixels / kPixelsPerToken, kLeastPictureTokens, kMostPictureTokens);
}

}  // namespace

std::vector<const Picture*> pictures_in(const Request& request) {
  std::vector<const Picture*> pictures;
  for (const Message& message : request.messages) {
    for (const Part& part : message.parts) {
      if (const auto* picture = std::get_if<Picture>(&part)) pictures.push_back(picture);
    }
  }
  return pictures;
}

void check_request(const Request& request) {
  check_messages(request);
  check_settings(request);
}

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
