#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <unordered_map>
#include <variant>
#include <vector>

#include "lerobot/dataset.h"
#include "policy/sampled_pool.h"
#include "stream/state.h"

namespace ommat {

// One frame of a span, and how the pool stands once it has been drawn.
struct OrderStep {
  std::size_t episode = 0;
  std::int64_t row = 0;
  std::size_t stretch = 0;
  std::size_t admitted = 0;
  std::vector<std::size_t> evicted;  // the episodes of the stretches that have left the pool since the step before
  std::size_t swaps = 0;
  std::size_t deferred_swaps = 0;
};

// The frames that one span has yet to yield, from either kind of pool.
class SpanOrder {
 public:
  using IsFetched = std::function<bool(std::size_t episode)>;

  // Throws if the state cannot be.
  SpanOrder(const Dataset& dataset, const StreamState& state);

  // Nothing at the end; nor where the sampled pool would have to defer a swap, unless the step `is_due`.
  std::optional<OrderStep> next(const IsFetched& is_fetched, bool is_due);

  [[nodiscard]] const FrameLine& line() const;
  [[nodiscard]] std::size_t admitted() const;
  [[nodiscard]] bool is_resident(std::size_t stretch) const;
  [[nodiscard]] std::uint64_t remaining() const;

 private:
  std::vector<std::uint32_t> lengths_;
  OrderKey key_;
  std::variant<CoveragePool, SampledPool> pool_;
  std::unordered_map<std::size_t, std::vector<std::uint32_t>> frame_orders_;  // of the resident stretches
};

}  // namespace ommat
