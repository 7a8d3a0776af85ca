#include <fmt/format.h>

#include <chrono>
#include <cmath>

#include "base/ascii.h"
#include "tables/xlsx_parts.h"

namespace ommat {
namespace {

constexpr std::int64_t kSecondsInADay = 86'400;
constexpr double kLastSheetDay = 2'958'465;  // 9999-12-31

std::string sheet_clock(std::int64_t seconds) {
  return fmt::format("{:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60);
}

std::string sheet_date(std::int64_t seconds, bool counts_from_1904) {
  using namespace std::chrono;
  const std::int64_t day = seconds / kSecondsInADay;
  // Excel counts a 29 February 1900, which never was.
  const sys_days origin = counts_from_1904 ? sys_days(1904y / 1 / 1) : sys_days(1899y / 12 / (day < 60 ? 31 : 30));
  const year_month_day date(origin + days(day));
  const std::string text = fmt::format("{:04}-{:02}-{:02}", static_cast<int>(date.year()),
                                       static_cast<unsigned>(date.month()), static_cast<unsigned>(date.day()));
  return seconds % kSecondsInADay == 0 ? text : text + " " + sheet_clock(seconds % kSecondsInADay);
}

}  // namespace

std::string bare_number_format(std::string_view code) {
  constexpr std::size_t kMaxFormatBytes = 255;  // Excel's own limit
  const std::string text = ascii::lower(code.substr(0, kMaxFormatBytes));
  std::string bare;
  for (std::size_t at = 0; at < text.size() && text[at] != ';'; ++at) {
    if (text[at] == '"' || text[at] == '[') {
      const std::size_t close = std::min(text.find(text[at] == '[' ? ']' : '"', at + 1), text.size());
      const bool is_duration = text[at] == '[' && text.find_first_not_of("hms", at + 1) == close;
      if (is_duration) bare += 'h';
      at = close;
    } else if (text[at] == '\\' || text[at] == '_' || text[at] == '*') {
      ++at;
    } else {
      bare += text[at];
    }
  }
  return bare;
}

std::string sheet_number_text(std::string_view stored, std::string_view format, bool counts_from_1904) {
  const std::optional<double> number = ascii::to_number<double>(stored);
  if (!number) return std::string(stored);
  const double value = *number;

  const auto has_any = [format](std::string_view letters) { return format.find_first_of(letters) != format.npos; };
  if (has_any("dmyhs") && value >= 0 && value <= kLastSheetDay) {
    const std::int64_t seconds = std::llround(value * kSecondsInADay);
    return has_any("dy") || !has_any("hs") ? sheet_date(seconds, counts_from_1904) : sheet_clock(seconds);
  }
  if (has_any("%")) return fmt::format("{:.15g}%", value * 100);
  const std::string text = ascii::to_number(stored) ? std::string(stored) : fmt::format("{:.15g}", value);
  const bool is_code = ascii::to_number(text) && format.find_first_not_of('0') == format.npos;
  return is_code ? fmt::format("{:0>{}}", text, format.size()) : text;
}

}  // namespace ommat
