#include "export/file_names.h"

#include <filesystem>

#include "base/ascii.h"
#include "sources/names.h"
#include "sources/plain_name.h"
#include "storage/store.h"

namespace ommat {
namespace {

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

std::string short_file_name(std::string_view id, std::string_view suffix) {
  const std::string name = file_name_of(id);
  return own_suffix(name, suffix).empty() ? long_file_name(id, suffix) : with_suffix(name, suffix);
}

std::string long_file_name(std::string_view id, std::string_view suffix) {
  const std::string shown = is_remote(id) ? shown_location(std::string(id)) : std::string(id);
  return with_suffix(ascii::trim(shown, "./"), suffix);
}

}  // namespace ommat
