#include "base/clock_time.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstdint>
#include <utility>

#include "base/ascii.h"

namespace ommat {
namespace {

// Takes digits, with or without a fraction, from the front.
std::optional<double> take_decimal(std::string_view& text) {
  if (text.empty() || (text.front() != '.' && (text.front() < '0' || text.front() > '9'))) return std::nullopt;
  const char* first = std::to_address(text.begin());
  double number = 0;
  const auto [end, error] = std::from_chars(first, first + text.size(), number, std::chars_format::fixed);
  text.remove_prefix(static_cast<std::size_t>(end - first));
  return error == std::errc() ? std::optional(number) : std::nullopt;
}

}  // namespace

std::string format_clock(double seconds) {
  constexpr double kRounding = 1e-3;  // a float32 timestamp may fall just short of a whole second
  const auto whole = static_cast<std::int64_t>(std::clamp(std::abs(seconds) + kRounding, 0.0, 1e15));
  const char* sign = seconds < 0 && whole > 0 ? "-" : "";
  if (whole < 3600) return fmt::format("{}{}:{:02}", sign, whole / 60, whole % 60);
  return fmt::format("{}{}:{:02}:{:02}", sign, whole / 3600, whole / 60 % 60, whole % 60);
}

std::optional<double> parse_duration(std::string_view text) {
  using Unit = std::pair<std::string_view, double>;
  constexpr Unit kMilliseconds[] = {{"ms", 1},     {"s", 1000},     {"sec", 1000},
                                    {"m", 60'000}, {"min", 60'000}, {"h", 3'600'000}};
  text = ascii::trim(text);
  std::optional<double> number = take_decimal(text);
  if (!number || text.empty()) return std::nullopt;
  if (const auto* unit = std::ranges::find(kMilliseconds, ascii::lower(ascii::trim(text)), &Unit::first);
      unit != std::end(kMilliseconds)) {
    return *number * unit->second / 1000;
  }
  for (int colons = 0; colons < 2 && text.starts_with(':') && *number == std::floor(*number); ++colons) {
    text.remove_prefix(1);
    const std::optional<double> part = take_decimal(text);
    if (!part || *part >= 60) return std::nullopt;
    number = *number * 60 + *part;
  }
  return text.empty() ? number : std::nullopt;
}

}  // namespace ommat
