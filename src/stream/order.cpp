#include "stream/order.h"

#include <utility>

namespace ommat {
namespace {

std::vector<std::uint32_t> episode_lengths(const Dataset& dataset) {
  std::vector<std::uint32_t> lengths;
  lengths.reserve(dataset.episodes().size());
  for (const EpisodeEntry& episode : dataset.episodes()) lengths.push_back(static_cast<std::uint32_t>(episode.length));
  return lengths;
}

std::variant<CoveragePool, SampledPool> pool_at(std::span<const std::uint32_t> lengths, const StreamState& state) {
  const std::size_t span = state.share.span();
  FrameLine line = cut_line(line_after(lengths, state.order, state.earlier), state.share.layout)[span].line;
  const Random random = random_for(state.order, SeedUse::draws, state.earlier.size(), span);
  if (state.coverage == Coverage::sampled) {
    return SampledPool(std::move(line), state.pool_size, random, {state.handed, state.swaps});
  }
  CoveragePool pool(std::move(line), state.pool_size, random);
  pool.skip(state.handed);
  return pool;
}

}  // namespace

SpanOrder::SpanOrder(const Dataset& dataset, const StreamState& state)
    : lengths_(episode_lengths(dataset)), key_(state.order), pool_(pool_at(lengths_, state)) {}

std::optional<OrderStep> SpanOrder::next(const IsFetched& is_fetched, bool is_due) {
  if (remaining() == 0) return std::nullopt;
  OrderStep step;
  Draw draw;
  if (auto* sampled = std::get_if<SampledPool>(&pool_)) {
    const SampledPool::IsFetched has_stretch = [&](std::size_t stretch) { return is_fetched(line()[stretch].episode); };
    if (!is_due && sampled->would_defer(has_stretch)) return std::nullopt;
    step.swaps = sampled->progress().swaps;
    draw = sampled->next(has_stretch);
    for (; step.swaps < sampled->progress().swaps; ++step.swaps) {
      step.evicted.push_back(line()[step.swaps].episode);
      frame_orders_.erase(step.swaps);
    }
    step.deferred_swaps = sampled->deferred_swaps();
  } else {
    draw = std::get<CoveragePool>(pool_).next();
  }

  step.stretch = draw.stretch;
  step.episode = line()[draw.stretch].episode;
  step.admitted = admitted();
  std::vector<std::uint32_t>& frames = frame_orders_[draw.stretch];
  if (frames.empty()) frames = frame_order(step.episode, lengths_[step.episode], key_);
  step.row = frames[draw.place];
  if (draw.evicts) {
    step.evicted.push_back(step.episode);
    frame_orders_.erase(draw.stretch);
  }
  return step;
}

const FrameLine& SpanOrder::line() const {
  return std::visit([](const auto& pool) -> const FrameLine& { return pool.line(); }, pool_);
}

std::size_t SpanOrder::admitted() const {
  return std::visit([](const auto& pool) { return pool.admitted(); }, pool_);
}

bool SpanOrder::is_resident(std::size_t stretch) const {
  if (const auto* exact = std::get_if<CoveragePool>(&pool_)) return exact->is_resident(stretch);
  return stretch >= std::get<SampledPool>(pool_).progress().swaps && stretch < admitted();
}

std::uint64_t SpanOrder::remaining() const {
  return std::visit([](const auto& pool) { return pool.remaining(); }, pool_);
}

}  // namespace ommat
