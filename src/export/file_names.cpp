#include "export/file_names.h"

#include <algorithm>
#include <array>
#include <filesystem>

#include "base/ascii.h"
#include "base/unicode.h"
#include "sources/kinds.h"
#include "storage/store.h"

namespace ommat {
namespace {

constexpr std::size_t kMostNameBytes = 200;

bool is_windows_device(std::string_view name) {
  const std::string stem = ascii::lower(name.substr(0, name.find('.')));
  const bool is_port = stem.size() == 4 && (stem.starts_with("com") || stem.starts_with("lpt")) &&
                       ascii::to_number(stem.substr(3)).has_value();
  return is_port || std::ranges::count(std::array{"con", "prn", "aux", "nul"}, stem) > 0;
}

// The name's own suffix if it means the same as `suffix`, or else nothing.
std::string own_suffix(std::string_view name, std::string_view suffix) {
  const std::string own = std::filesystem::path(name).extension();
  const std::string lower = ascii::lower(own);
  return lower == suffix || (lower == ".jpeg" && suffix == ".jpg") || (lower == ".tiff" && suffix == ".tif") ? own : "";
}

std::string with_suffix(std::string_view name, std::string_view suffix) {
  const std::string own = own_suffix(name, suffix);
  return plain_name(name.substr(0, name.size() - own.size())).append(own.empty() ? suffix : own);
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

std::string short_file_name(std::string_view id, std::string_view suffix) {
  const std::string name = file_name_of(id);
  return own_suffix(name, suffix).empty() ? long_file_name(id, suffix) : with_suffix(name, suffix);
}

std::string long_file_name(std::string_view id, std::string_view suffix) {
  const std::string shown = is_remote(id) ? shown_location(std::string(id)) : std::string(id);
  return with_suffix(ascii::trim(shown, "./"), suffix);
}

}  // namespace ommat
