#include "markdown/losses.h"

#include <algorithm>
#include <array>
#include <string>
#include <vector>

#include "markdown/doctags.h"

namespace ommat {
namespace {

// In order, and without the markup.
std::vector<std::string_view> sorted_words(std::string_view text) {
  const auto is_letter = [](unsigned char c) {
    return c >= 128 || (c >= '0' && c <= '9') || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
  };
  std::vector<std::string_view> words;
  while (!text.empty()) {
    auto length = static_cast<std::size_t>(std::ranges::find_if_not(text, is_letter) - text.begin());
    if (const std::string_view word = doctags::stripped(text.substr(0, length)); !word.empty()) words.push_back(word);
    if (text.starts_with('<')) {
      const std::size_t end = text.find_first_of("<>", 1);
      if (end != std::string_view::npos && text[end] == '>' && doctags::is_markup(text.substr(1, end - 1)))
        length = end;
    }
    text.remove_prefix(std::max<std::size_t>(length, 1));
  }
  std::ranges::sort(words);
  return words;
}

}  // namespace

bool loses_text(std::string_view page, std::string_view markdown) {
  const auto is_left_over = [markdown](const char* tag) { return markdown.find(tag) != std::string_view::npos; };
  if (std::ranges::any_of(std::array{"<fcel>", "<ecel>", "<ched>", "<rhed>", "<nl>"}, is_left_over)) return true;

  std::string body(page);
  for (const char* name : {"page_header", "page_footer"})
    body = doctags::without(doctags::elements_named(name, body), body);
  return !std::ranges::includes(sorted_words(markdown), sorted_words(body));
}

}  // namespace ommat
