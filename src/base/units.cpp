#include "base/units.h"

#include <fmt/format.h>
#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

#include "base/ascii.h"

namespace ommat {

std::string format_size(std::uint64_t bytes) {
  if (bytes < kKiB) return fmt::format("{} B", bytes);
  constexpr std::array kUnits = {"KiB", "MiB", "GiB", "TiB"};
  double value = static_cast<double>(bytes) / kKiB;
  std::size_t unit = 0;
  for (; value >= kKiB && unit + 1 < kUnits.size(); ++unit) value /= kKiB;
  return fmt::format("{:.1f} {}", value, kUnits[unit]);
}

std::optional<std::uint64_t> parse_size(std::string_view text) {
  using Unit = std::pair<std::string_view, long double>;
  constexpr Unit kUnits[] = {{"", 1},         {"b", 1},    {"kib", 0x1p10}, {"mib", 0x1p20}, {"gib", 0x1p30},
                             {"tib", 0x1p40}, {"kb", 1e3}, {"mb", 1e6},     {"gb", 1e9},     {"tb", 1e12}};
  text = ascii::trim(text);
  const char* first = std::to_address(text.begin());
  const char* last = first + text.size();
  long double number = 0;  // holds every 64-bit count
  const auto [end, error] = std::from_chars(first, last, number, std::chars_format::fixed);
  const auto* unit = std::ranges::find(kUnits, ascii::lower(ascii::trim({end, last})), &Unit::first);
  if (error != std::errc() || unit == std::end(kUnits)) return std::nullopt;
  const long double bytes = std::round(number * unit->second);
  return bytes >= 0 && bytes < 0x1p63L ? std::optional(static_cast<std::uint64_t>(bytes)) : std::nullopt;
}

}  // namespace ommat
