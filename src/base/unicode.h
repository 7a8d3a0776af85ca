#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace ommat {

// Bytes that are not UTF-8 become U+FFFD.
std::string repair_utf8(std::string_view bytes);

// Unicode's NFKC with case folding: one spelling for each letter and digit.
std::string fold_text(std::string_view text);

// The folded words, without punctuation. A number keeps its sign and separators. A symbol is a word of its own, and so
// is each letter of a script that puts no spaces between words.
std::vector<std::string> plain_words(std::string_view text);

// Those words, with a space between them.
std::string plain_text(std::string_view text);

// Those words with no spaces, except between numbers, so that "1-2" is not 12. append_word() adds one to such a text.
std::string compact_text(std::string_view text);
void append_word(std::string& spelling, const std::string& word);

std::wstring code_points(std::string_view text);
std::string to_utf8(std::wstring_view points);

// Unicode's simple case mapping, the same in every locale.
wchar_t lower_case(wchar_t point);
wchar_t upper_case(wchar_t point);

}  // namespace ommat
