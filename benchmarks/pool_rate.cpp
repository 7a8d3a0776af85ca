// Prints how many frames a second the coverage pool plans, with every episode's shuffle.
#include <fmt/base.h>

#include <chrono>
#include <vector>

#include "policy/coverage_pool.h"

int main() {
  using namespace ommat;
  const std::vector<std::uint32_t> lengths(50'000, 400);
  const OrderKey key;
  const auto start = std::chrono::steady_clock::now();

  CoveragePool pool(epoch_line(lengths, key), 32, random_for(key, SeedUse::draws));
  std::vector<std::vector<std::uint32_t>> orders(pool.line().size());
  const std::uint64_t frames = pool.remaining();
  std::uint64_t sum = 0;
  while (pool.remaining() > 0) {
    const Draw draw = pool.next();
    const std::size_t episode = pool.line()[draw.stretch].episode;
    std::vector<std::uint32_t>& order = orders[draw.stretch];
    if (order.empty()) order = frame_order(episode, lengths[episode], key);
    sum += order[draw.place];
    if (draw.evicts) order = std::vector<std::uint32_t>();
  }

  const std::chrono::duration<double> seconds = std::chrono::steady_clock::now() - start;
  fmt::println("{}", static_cast<double>(frames) / seconds.count());
  return 2 * sum == frames * (lengths.front() - 1) ? 0 : 1;
}
