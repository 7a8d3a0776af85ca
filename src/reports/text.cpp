#include "reports/text.h"

#include <fmt/format.h>

#include <algorithm>

namespace ommat {

std::string clip_text(std::string_view text, std::size_t bytes) {
  if (text.size() <= bytes) return std::string(text);
  while (bytes > 0 && (static_cast<unsigned char>(text[bytes]) & 0xC0U) == 0x80) --bytes;
  return std::string(text.substr(0, bytes)) + "\u2026";
}

std::string without_control_characters(std::string text, char replacement) {
  std::ranges::replace_if(text, [](unsigned char c) { return c < ' ' || c == 0x7F; }, replacement);
  return text;
}

std::string in_quotes(std::string_view text) {
  constexpr std::size_t kMaxBytes = 120;
  return "'" + without_control_characters(clip_text(text, kMaxBytes), ' ') + "'";
}

std::string with_commas(std::size_t count) { return fmt::format("{}", fmt::group_digits(count)); }

std::string percent_text(double share) {
  if (share <= 0) return "0%";
  return share >= 1 ? "100%" : fmt::format("{:.1f}%", std::clamp(100 * share, 0.1, 99.9));
}

std::string interval_text(const Rate& rate) { return percent_text(rate.low) + " to " + percent_text(rate.high); }

}  // namespace ommat
