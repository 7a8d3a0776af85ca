#include "base/unicode.h"

#include <fmt/ranges.h>
#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <memory>
#include <new>

#include "base/ascii.h"
#include "base/bytes.h"
#include "base/utf8.h"

namespace ommat {
namespace {

enum class Glyph { gap, in_word, own_word };

bool is_plain_digit(auto c) { return c >= '0' && c <= '9'; }

// Chinese, Japanese, Thai, Lao, Burmese and Khmer.
bool is_unspaced(wchar_t c) {
  return (c >= 0x0E00 && c <= 0x0EFF) || (c >= 0x1000 && c <= 0x109F) || (c >= 0x1780 && c <= 0x17FF) ||
         (utf8proc_charwidth(c) == 2);
}

Glyph glyph_of(wchar_t before, wchar_t c, wchar_t after, bool starts_word) {
  if (is_plain_digit(after)) {
    if ((c == '.' || c == ',') && is_plain_digit(before)) return Glyph::in_word;
    if ((c == '-' || c == '.') && starts_word) return Glyph::in_word;
  }
  if (c == '#' || c == '%') return Glyph::own_word;
  if (c == '`') return Glyph::gap;
  const char category = utf8proc_category_string(c)[0];
  if (category == 'S') return Glyph::own_word;
  if (category != 'L' && category != 'M' && category != 'N') return Glyph::gap;
  return is_unspaced(c) ? Glyph::own_word : Glyph::in_word;
}

}  // namespace

std::string repair_utf8(std::string_view bytes) {
  Utf8Stream repair;
  std::string text = repair.push(bytes);
  return text += repair.finish();
}

std::string fold_text(std::string_view text) {
  if (std::ranges::all_of(as_bytes(text), [](std::uint8_t byte) { return byte < 0x80; })) return ascii::lower(text);
  const std::string valid = repair_utf8(text);
  constexpr int kOptions = UTF8PROC_STABLE | UTF8PROC_COMPOSE | UTF8PROC_COMPAT | UTF8PROC_CASEFOLD | UTF8PROC_IGNORE;
  utf8proc_uint8_t* folded = nullptr;
  const utf8proc_ssize_t size = utf8proc_map(as_bytes(valid).data(), std::ssize(valid), &folded,
                                             static_cast<utf8proc_option_t>(kOptions));  // NOLINT(*EnumCastOutOfRange)
  if (size < 0) throw std::bad_alloc();
  const std::unique_ptr<utf8proc_uint8_t, void (*)(void*)> owner(folded, std::free);
  const std::string_view result(as_text({folded, static_cast<std::size_t>(size)}));

  // NFKC leaves the minus sign and the fraction slash as they are.
  return ascii::replace_all(ascii::replace_all(result, "\u2212", "-"), "\u2044", "/");
}

std::wstring code_points(std::string_view text) {
  std::wstring points;
  while (!text.empty()) {
    utf8proc_int32_t point = 0;
    const utf8proc_ssize_t size = utf8proc_iterate(as_bytes(text).data(), std::ssize(text), &point);
    points += size > 0 ? static_cast<wchar_t>(point) : L'\uFFFD';
    text.remove_prefix(size > 0 ? static_cast<std::size_t>(size) : 1);
  }
  return points;
}

std::string to_utf8(std::wstring_view points) {
  std::string text;
  for (const wchar_t point : points) {
    std::array<utf8proc_uint8_t, 4> bytes{};
    text += as_text({bytes.data(), static_cast<std::size_t>(utf8proc_encode_char(point, bytes.data()))});
  }
  return text;
}

wchar_t lower_case(wchar_t point) { return static_cast<wchar_t>(utf8proc_tolower(point)); }
wchar_t upper_case(wchar_t point) { return static_cast<wchar_t>(utf8proc_toupper(point)); }

std::vector<std::string> plain_words(std::string_view text) {
  const std::wstring points = L' ' + code_points(fold_text(text)) + L' ';
  std::vector<std::string> words;
  bool in_word = false;
  for (std::size_t at = 1; at + 1 < points.size(); ++at) {
    const Glyph glyph = glyph_of(points[at - 1], points[at], points[at + 1], !in_word);
    if (glyph != Glyph::gap) {
      if (!in_word || glyph == Glyph::own_word) words.emplace_back();
      words.back() += to_utf8({&points[at], 1});
    }
    in_word = glyph == Glyph::in_word;
  }
  return words;
}

std::string plain_text(std::string_view text) { return fmt::to_string(fmt::join(plain_words(text), " ")); }

void append_word(std::string& spelling, const std::string& word) {
  if (!spelling.empty() && is_plain_digit(spelling.back()) && is_plain_digit(word.front())) spelling += ' ';
  spelling += word;
}

std::string compact_text(std::string_view text) {
  std::string spelling;
  for (const std::string& word : plain_words(text)) append_word(spelling, word);
  return spelling;
}

}  // namespace ommat
