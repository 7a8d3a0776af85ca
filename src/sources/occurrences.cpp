#include "sources/occurrences.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/unicode.h"
#include "sources/names.h"

namespace ommat {

void Occurrences::add(std::string_view name) {
  if (count++ == 0) example = shown_name(name);
}

void Occurrences::report(std::string_view what, std::vector<std::string>& notes) const {
  if (count > 0) notes.push_back(fmt::format("{} ({}{} {})", what, count, count == 1 ? ":" : ", such as", example));
}

std::string shown_name(std::string_view name) {
  constexpr std::size_t kMaxBytes = 200;
  std::string shown = repair_utf8(id_of_path(name).substr(0, kMaxBytes));
  std::ranges::replace_if(shown, [](unsigned char c) { return c < ' ' || c == 0x7F; }, '?');
  return shown;
}

}  // namespace ommat
