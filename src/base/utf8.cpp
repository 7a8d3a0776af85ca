#include "base/utf8.h"

#include <cstdint>

namespace ommat {
namespace {

constexpr std::string_view kReplacement = "\xEF\xBF\xBD";

struct Character {
  enum class State { whole, unfinished, ill_formed };
  State state;
  std::size_t length;
};

// Reads the first character by the Unicode standard's table of well-formed byte sequences.
Character read_character(std::string_view text) {
  const auto lead = static_cast<std::uint8_t>(text[0]);
  if (lead < 0x80) return {Character::State::whole, 1};
  if (lead < 0xC2 || lead > 0xF4) return {Character::State::ill_formed, 1};
  const std::size_t length = lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
  int low = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
  int high = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;
  for (std::size_t i = 1; i < length; ++i) {
    if (i == text.size()) return {Character::State::unfinished, i};
    const auto byte = static_cast<std::uint8_t>(text[i]);
    if (byte < low || byte > high) return {Character::State::ill_formed, i};
    low = 0x80;
    high = 0xBF;
  }
  return {Character::State::whole, length};
}

}  // namespace

bool is_utf8(std::string_view text) {
  while (!text.empty()) {
    const Character character = read_character(text);
    if (character.state != Character::State::whole) return false;
    text.remove_prefix(character.length);
  }
  return true;
}

std::string Utf8Stream::push(std::string_view bytes) {
  pending_ += bytes;
  std::string text;
  std::string_view rest = pending_;
  while (!rest.empty()) {
    const Character character = read_character(rest);
    if (character.state == Character::State::unfinished) break;
    text += character.state == Character::State::whole ? rest.substr(0, character.length) : kReplacement;
    rest.remove_prefix(character.length);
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
