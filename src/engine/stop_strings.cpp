#include "engine/stop_strings.h"

#include <algorithm>

namespace ommat {

std::string StopStrings::push(std::string_view text) {
  if (stopped()) return "";
  held_ += text;

  // The string that ends first wins, and of those the longest.
  std::pair first{std::string::npos, std::string::npos};
  for (const std::string& stop : strings_) {
    if (const std::size_t at = held_.find(stop); at != std::string::npos)
      first = std::min(first, {at + stop.size(), at});
  }
  if (const auto [end, start] = first; start != std::string::npos) {
    match_ = held_.substr(start, end - start);
    return flush().substr(0, start);
  }

  const auto may_start_at = [this](std::size_t at) {
    const std::string_view rest = std::string_view(held_).substr(at);
    return std::ranges::any_of(strings_, [&](const std::string& stop) { return stop.starts_with(rest); });
  };
  std::size_t safe = 0;
  while (safe < held_.size() && !may_start_at(safe)) ++safe;
  std::string passed = held_.substr(0, safe);
  held_.erase(0, safe);
  return passed;
}

}  // namespace ommat
