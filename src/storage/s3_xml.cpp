#include "storage/s3_xml.h"

#include <fmt/format.h>
#include <cstdint>

#include "base/ascii.h"

namespace ommat::s3 {
namespace {

std::optional<std::uint64_t> referenced_character(std::string_view name) {
  if (name == "amp") return '&';
  if (name == "lt") return '<';
  if (name == "gt") return '>';
  if (name == "quot") return '"';
  if (name == "apos") return '\'';
  if (name.starts_with("#x")) return ascii::to_number(name.substr(2), 16);
  if (name.starts_with('#')) return ascii::to_number(name.substr(1));
  return std::nullopt;
}

void append_character(std::string& text, std::uint64_t code) {
  const int followers = code < 0x80 ? 0 : code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
  text += static_cast<char>((followers == 0 ? 0 : 0xFF80U >> followers) | code >> (6 * followers));
  for (int i = followers - 1; i >= 0; --i) text += static_cast<char>(0x80 | (code >> (6 * i) & 0x3F));
}

}  // namespace

std::optional<std::string_view> take_element(std::string_view& xml, std::string_view tag) {
  const std::size_t start = xml.find(fmt::format("<{}>", tag));
  const std::size_t end = xml.find(fmt::format("</{}>", tag), start);
  if (end == std::string_view::npos) return std::nullopt;
  const std::string_view content = xml.substr(0, end).substr(start + tag.size() + 2);
  xml.remove_prefix(end + tag.size() + 3);
  return content;
}

std::string text_of(std::string_view xml, std::string_view tag) {
  const std::string_view content = take_element(xml, tag).value_or("");
  std::string text;
  for (std::size_t i = 0; i < content.size(); ++i) {
    const std::size_t length = content[i] == '&' ? content.substr(i, 12).find(';') : std::string_view::npos;
    const auto code =
        length == std::string_view::npos ? std::nullopt : referenced_character(content.substr(i + 1, length - 1));
    if (code) {
      append_character(text, *code);
      i += length;
    } else {
      text += content[i];
    }
  }
  return text;
}

}  // namespace ommat::s3
