#include "policy/questions.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <set>
#include <tuple>

#include "base/random.h"

namespace ommat {
namespace {

enum class Purpose : std::uint64_t { questions = 1, audit = 2 };

std::uint64_t random_rank(const Candidate& candidate, Purpose purpose, std::uint64_t seed) {
  const std::uint64_t salt = Random(Random(seed).next() ^ static_cast<std::uint64_t>(purpose)).next();
  return Random(salt ^ candidate.key).next();
}

// The places of the `count` candidates that rank lowest, in order.
template <typename Rank>
std::vector<std::size_t> lowest_ranked(std::span<const Candidate> candidates, std::size_t count, Rank rank) {
  std::vector<std::size_t> places(candidates.size());
  std::iota(places.begin(), places.end(), std::size_t{0});
  const auto end = places.begin() + static_cast<std::ptrdiff_t>(std::min(count, places.size()));
  std::ranges::partial_sort(places, end, {},
                            [&](std::size_t place) { return std::pair(rank(candidates[place]), place); });
  return {places.begin(), end};
}

}  // namespace

std::vector<std::size_t> choose_questions(std::span<const Candidate> candidates, std::size_t count,
                                          std::uint64_t seed) {
  const auto at_random = [seed](const Candidate& one) { return random_rank(one, Purpose::questions, seed); };
  // Equal margins are common, as when every answer is certain. The reverse of the random order breaks those ties.
  const auto by_margin = [&](const Candidate& one) { return std::pair(one.margin, ~at_random(one)); };
  const std::array orders = {lowest_ranked(candidates, count, by_margin), lowest_ranked(candidates, count, at_random)};
  std::array<std::size_t, 2> next{};
  std::set<std::size_t> taken;
  std::vector<std::size_t> chosen;
  while (chosen.size() < orders[0].size()) {
    const std::size_t turn = chosen.size() % 2;
    const std::size_t place = orders.at(turn)[next.at(turn)++];
    if (taken.insert(place).second) chosen.push_back(place);
  }
  return chosen;
}

std::vector<std::size_t> choose_audit(std::span<const Candidate> candidates, std::size_t count, std::uint64_t seed) {
  return lowest_ranked(candidates, count,
                       [seed](const Candidate& one) { return random_rank(one, Purpose::audit, seed); });
}

Rate Audit::share() const {
  if (items == 0) return {0, 0, 1};
  const std::size_t unknown = items - known;
  Rate rest{0, 0, 1};
  if (sampled > 0 && unknown > 0) {
    // The unknown items are themselves a finite draw, whose variance adds to the sample's.
    const std::size_t trials = std::max<std::size_t>(1, sampled * unknown / (sampled + unknown));
    rest = wilson_interval(static_cast<double>(sampled_matches) / static_cast<double>(sampled), trials);
  }
  const auto of_all = [&](double share) {
    return (static_cast<double>(known_matches) + share * static_cast<double>(unknown)) / static_cast<double>(items);
  };
  return {of_all(rest.value), of_all(rest.low), of_all(rest.high)};
}

}  // namespace ommat
