#include "base/utf8.h"

#include <simdutf.h>

#include <algorithm>

namespace ommat {
namespace {

constexpr std::string_view kReplacement = "\xEF\xBF\xBD";

std::size_t valid_length(std::string_view text) {
  return simdutf::validate_utf8_with_errors(text.data(), text.size()).count;
}

// For text that does not start with a whole character: how many of its first bytes could be the start of one. Some
// lead bytes allow only low continuation bytes and some only high ones, so both are tried.
std::size_t partial_length(std::string_view text) {
  for (std::size_t length = std::min<std::size_t>(text.size(), 3); length > 0; --length) {
    for (const char continuation : {'\x80', '\xBF'}) {
      if (valid_length(std::string(text.substr(0, length)).append(3, continuation)) > 0) return length;
    }
  }
  return 0;
}

}  // namespace

bool is_utf8(std::string_view text) { return simdutf::validate_utf8(text.data(), text.size()); }

std::string Utf8Stream::push(std::string_view bytes) {
  pending_ += bytes;
  std::string text;
  std::string_view rest = pending_;
  while (true) {
    const std::size_t valid = valid_length(rest);
    text += rest.substr(0, valid);
    rest.remove_prefix(valid);
    const std::size_t partial = partial_length(rest);
    if (partial == rest.size()) break;
    text += kReplacement;
    rest.remove_prefix(std::max<std::size_t>(partial, 1));
  }
  pending_.erase(0, pending_.size() - rest.size());
  return text;
}

std::string Utf8Stream::finish() {
  const bool cut_short = !pending_.empty();
  pending_.clear();
  return std::string(cut_short ? kReplacement : "");
}

}  // namespace ommat
