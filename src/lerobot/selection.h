#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace ommat {

inline constexpr std::int64_t kMaxEpisodes = 20'000'000;

// The part of a dataset to read. What is absent means all; an empty list of cameras means none.
struct Selection {
  std::optional<std::vector<std::string>> cameras;
  std::optional<std::vector<std::int64_t>> episodes;  // by `episode_index`; order and repeats do not matter
};

// "0,3-7" gives 0, 3, 4, 5, 6, 7.
std::vector<std::int64_t> parse_episode_list(std::string_view text);

// The reverse, for rising numbers.
std::string format_episode_list(const std::vector<std::int64_t>& episodes);

}  // namespace ommat
