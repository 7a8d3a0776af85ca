#include "lerobot/selection.h"

#include <iterator>

#include "base/ascii.h"
#include "base/error.h"

namespace ommat {

std::vector<std::int64_t> parse_episode_list(std::string_view text) {
  const auto number = [text](std::string_view digits) {
    const std::optional<std::uint64_t> value = ascii::to_number(ascii::trim(digits));
    if (!value || *value >> 53 != 0) {
      throw bad_input("the episodes '{}' are no list of numbers and ranges; write them like 0,3-7",
                      ascii::printable(text));
    }
    return static_cast<std::int64_t>(*value);
  };

  std::vector<std::int64_t> episodes;
  for (const std::string_view part : ascii::split(ascii::trim(text, " \t\r\n,[]"), ',')) {
    const std::size_t dash = part.find('-');
    const std::int64_t first = number(part.substr(0, dash));
    const std::int64_t last = dash == std::string_view::npos ? first : number(part.substr(dash + 1));
    if (last < first) throw bad_input("the episodes {0}-{1} run backwards; write {1}-{0}", first, last);
    if (last - first >= kMaxEpisodes - std::ssize(episodes)) {
      throw bad_input("the episodes '{}' are more than the limit of {}", ascii::printable(text), kMaxEpisodes);
    }
    for (std::int64_t episode = first; episode <= last; ++episode) episodes.push_back(episode);
  }
  return episodes;
}

std::string format_episode_list(const std::vector<std::int64_t>& episodes) {
  std::string text;
  for (std::size_t first = 0, last = 0; first < episodes.size(); first = ++last) {
    while (last + 1 < episodes.size() && episodes[last + 1] == episodes[last] + 1) ++last;
    text += fmt::format("{}{}", first > 0 ? "," : "", episodes[first]);
    if (last > first) text += fmt::format("-{}", episodes[last]);
  }
  return text;
}

}  // namespace ommat
