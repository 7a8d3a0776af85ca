#include "policy/sampled_pool.h"

#include <algorithm>
#include <utility>

#include "base/error.h"

namespace ommat {

SampledPool::SampledPool(FrameLine line, std::size_t pool_size, Random random, Progress from)
    : line_(std::move(line)),
      starts_(line_.size() + 1),
      residents_(std::min(pool_size, line_.size())),
      cadence_(std::max<std::uint64_t>(frames_in(line_) / (line_.size() - residents_ + 1), 1)),
      seed_(random.next()),
      progress_(from),
      judged_(from.swaps) {
  for (std::size_t index = 0; index < line_.size(); ++index) starts_[index + 1] = starts_[index] + line_[index].size();
  if (from.draws > starts_.back() || from.swaps > swaps_due()) {
    throw bad_input(
        "the checkpoint has made {} draws and {} swaps in a span of {} frames; it is damaged, so use another",
        from.draws, from.swaps, starts_.back());
  }
}

std::size_t SampledPool::swaps_due() const {
  return std::min<std::uint64_t>(progress_.draws / cadence_, line_.size() - residents_);
}

bool SampledPool::would_defer(const IsFetched& is_fetched) const {
  for (std::size_t swap = progress_.swaps; swap < swaps_due(); ++swap) {
    if (!is_fetched(swap + residents_)) return true;
  }
  return false;
}

Draw SampledPool::next(const IsFetched& is_fetched) {
  const std::size_t due = swaps_due();
  while (progress_.swaps < due && is_fetched(admitted())) ++progress_.swaps;
  deferred_ += due - std::max(progress_.swaps, judged_);
  judged_ = due;

  // Each draw has a generator of its own, so resuming need not know when the earlier swaps were made.
  const std::uint64_t first = starts_[progress_.swaps];
  const std::uint64_t at = first + Random(seed_ + progress_.draws++).below(starts_[admitted()] - first);
  const auto stretch = static_cast<std::size_t>(std::ranges::upper_bound(starts_, at) - starts_.begin() - 1);
  return {.stretch = stretch, .place = line_[stretch].begin + static_cast<std::uint32_t>(at - starts_[stretch])};
}

}  // namespace ommat
