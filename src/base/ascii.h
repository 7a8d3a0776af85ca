#pragma once

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

// Protocol text, read the same in every locale.
namespace ommat::ascii {

inline std::string lower(std::string_view text) {
  std::string result(text);
  for (char& c : result) {
    if (c >= 'A' && c <= 'Z') c = static_cast<char>(c - 'A' + 'a');
  }
  return result;
}

inline std::string_view trim(std::string_view text, std::string_view unwanted = " \t\r\n") {
  text.remove_prefix(std::min(text.find_first_not_of(unwanted), text.size()));
  return text.substr(0, text.find_last_not_of(unwanted) + 1);
}

// Another machine's words, cut short and made safe for a terminal.
inline std::string printable(std::string_view text) {
  constexpr std::size_t kMaxLength = 200;
  std::string result(text.substr(0, kMaxLength));
  std::ranges::replace_if(result, [](char c) { return c < ' ' || c > '~'; }, '?');
  return result;
}

inline std::optional<std::uint64_t> to_number(std::string_view text, int base = 10) {
  std::uint64_t number = 0;
  const char* first = text.data();
  const char* last = first + text.size();
  const auto [end, error] = std::from_chars(first, last, number, base);
  if (error != std::errc() || end != last) return std::nullopt;
  return number;
}

}  // namespace ommat::ascii
