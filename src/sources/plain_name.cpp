#include "sources/plain_name.h"

#include <algorithm>
#include <array>

#include "base/ascii.h"
#include "base/unicode.h"

namespace ommat {
namespace {

constexpr std::size_t kMostNameBytes = 200;

bool is_windows_device(std::string_view name) {
  const std::string stem = ascii::lower(name.substr(0, name.find('.')));
  const bool is_port = stem.size() == 4 && (stem.starts_with("com") || stem.starts_with("lpt")) &&
                       ascii::to_number(stem.substr(3)).has_value();
  return is_port || std::ranges::count(std::array{"con", "prn", "aux", "nul"}, stem) > 0;
}

}  // namespace

std::string plain_name(std::string_view text) {
  std::string name = repair_utf8(text);
  if (name.size() > kMostNameBytes) {
    std::size_t end = kMostNameBytes;
    while ((name[end] & 0xC0) == 0x80) --end;  // within a character
    name.resize(end);
  }
  const auto is_special = [](char c) {
    return static_cast<unsigned char>(c) < ' ' || std::string_view("/\\:*?\"<>|\x7F").find(c) != std::string_view::npos;
  };
  std::ranges::replace_if(name, is_special, '_');
  if (name.empty() || is_windows_device(name)) name.insert(0, "_");
  for (char* edge : {&name.front(), &name.back()}) {
    if (*edge == '.' || *edge == ' ') *edge = '_';
  }
  return name;
}

}  // namespace ommat
