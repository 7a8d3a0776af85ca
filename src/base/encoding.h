#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace ommat {

// `bytes` is ASCII, UTF-8 or a single-byte encoding, which a file's start does not tell apart.
enum class Encoding { bytes, windows_1252, utf16_le, utf16_be };

// From a file's first bytes. `name` says in an error whose they are.
Encoding sniff_encoding(std::string_view start, std::string_view name);

// Converts up to the first invalid or unfinished character, and returns how many bytes that was.
std::size_t append_as_utf8(std::string& text, std::string_view bytes, Encoding from);

// Drops UTF-8's byte-order mark.
std::string_view without_bom(std::string_view text);

// For a format that allows only UTF-8: throws at UTF-16's byte-order mark, of which a parser would say nothing useful.
void refuse_utf16(std::string_view text, std::string_view name);

}  // namespace ommat
