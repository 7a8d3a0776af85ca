#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "policy/coverage_pool.h"

namespace ommat {

// Draws as many frames as a line has, with replacement, from `pool_size` stretches at a time. At a fixed cadence, which
// takes the whole line through the pool in an epoch, the oldest gives way to the next. It never waits for that one: a
// swap whose bytes are not there is deferred, and made at the first draw that finds them.
class SampledPool {
 public:
  // With the line and the generator, all that later draws depend on.
  struct Progress {
    std::uint64_t draws = 0;
    std::size_t swaps = 0;

    bool operator==(const Progress&) const = default;
  };

  using IsFetched = std::function<bool(std::size_t stretch)>;

  // Throws if the pool cannot have come as far as `from`.
  SampledPool(FrameLine line, std::size_t pool_size, Random random, Progress from);

  // Only while remaining() is above 0. Swaps come before the draw, and show in progress() and not in the Draw.
  Draw next(const IsFetched& is_fetched);

  // Whether next() would have to put off a swap.
  [[nodiscard]] bool would_defer(const IsFetched& is_fetched) const;

  [[nodiscard]] const FrameLine& line() const { return line_; }
  // The residents are the stretches from progress().swaps up to this.
  [[nodiscard]] std::size_t admitted() const { return progress_.swaps + residents_; }
  [[nodiscard]] std::uint64_t remaining() const { return starts_.back() - progress_.draws; }
  [[nodiscard]] Progress progress() const { return progress_; }
  // Swaps that were not made when they fell due. Each counts once.
  [[nodiscard]] std::size_t deferred_swaps() const { return deferred_; }

 private:
  [[nodiscard]] std::size_t swaps_due() const;

  FrameLine line_;
  std::vector<std::uint64_t> starts_;  // of each stretch along the line, and then its end
  std::size_t residents_;
  std::uint64_t cadence_;
  std::uint64_t seed_;
  Progress progress_;
  std::size_t judged_;  // swaps that have been either made or counted as deferred
  std::size_t deferred_ = 0;
};

}  // namespace ommat
