#include "policy/coverage_pool.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "base/error.h"

namespace ommat {

CoveragePool::CoveragePool(FrameLine line, std::size_t pool_size, Random random)
    : line_(std::move(line)), random_(random), remaining_(frames_in(line_)) {
  left_.reserve(line_.size());
  for (const Stretch& stretch : line_) left_.push_back(stretch.size());
  const std::size_t residents = std::min(pool_size, line_.size());
  slots_.resize(std::bit_ceil(residents));
  sums_.resize(2 * slots_.size());
  for (std::size_t slot = 0; slot < residents; ++slot) admit(slot);
}

void CoveragePool::admit(std::size_t slot) {
  slots_[slot] = admitted_;
  for (std::size_t node = slots_.size() + slot; node > 0; node /= 2) sums_[node] += left_[admitted_];
  ++admitted_;
}

Draw CoveragePool::next() {
  std::uint64_t ticket = random_.below(sums_[1]--);
  std::size_t node = 1;
  while (node < slots_.size()) {
    // Branch-free, since the path down is unpredictable.
    const std::uint64_t on_the_left = sums_[2 * node];
    const std::size_t goes_right = ticket >= on_the_left ? 1 : 0;
    ticket -= goes_right * on_the_left;
    node = 2 * node + goes_right;
    --sums_[node];
  }
  const std::size_t slot = node - slots_.size();

  Draw draw{.stretch = slots_[slot]};
  draw.place = line_[draw.stretch].end - left_[draw.stretch];
  draw.evicts = --left_[draw.stretch] == 0;
  --remaining_;
  if (draw.evicts && admitted_ < line_.size()) {
    draw.admits = admitted_;
    admit(slot);
  }
  return draw;
}

void CoveragePool::skip(std::uint64_t draws) {
  if (draws > remaining_) {
    throw bad_input("the checkpoint has delivered {} frames of a span that holds {}; it is damaged, so use another",
                    draws, remaining_);
  }
  for (; draws > 0; --draws) next();
}

FrameLine CoveragePool::rest() const {
  FrameLine rest;
  for (std::size_t index = 0; index < line_.size(); ++index) {
    const Stretch& stretch = line_[index];
    if (left_[index] > 0 && !stretch.padding)
      rest.push_back({stretch.episode, stretch.end - left_[index], stretch.end});
  }
  return rest;
}

FrameLine line_after(std::span<const std::uint32_t> lengths, const OrderKey& key, std::span<const EpochStage> stages) {
  FrameLine line = epoch_line(lengths, key);
  for (std::size_t number = 0; number < stages.size(); ++number) {
    const EpochStage& stage = stages[number];
    std::vector<LineSpan> spans = cut_line(line, stage.layout);
    line.clear();
    for (std::size_t index = 0; index < spans.size(); ++index) {
      CoveragePool pool(std::move(spans[index].line), stage.pool_size, random_for(key, SeedUse::draws, number, index));
      pool.skip(stage.handed.at(index));
      const FrameLine rest = pool.rest();
      line.insert(line.end(), rest.begin(), rest.end());
      if (spans[index].dropped) line.push_back(*spans[index].dropped);
    }
  }
  return line;
}

}  // namespace ommat
