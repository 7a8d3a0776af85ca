#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "policy/coverage_line.h"

namespace ommat {

// One frame, and what happened to the pool with it. Stretches are named by their place in the pool's line.
struct Draw {
  std::size_t stretch = 0;
  std::uint32_t place = 0;  // in the episode's frame_order()
  bool evicts = false;      // it was the stretch's last
  std::optional<std::size_t> admits;

  bool operator==(const Draw&) const = default;
};

// Draws every frame of a line once, from at most `pool_size` stretches at a time, which enter in the line's order.
// A draw picks a resident stretch in proportion to the frames that it has left.
class CoveragePool {
 public:
  CoveragePool(FrameLine line, std::size_t pool_size, Random random);

  // Only while remaining() is above 0.
  Draw next();
  void skip(std::uint64_t draws);

  [[nodiscard]] const FrameLine& line() const { return line_; }
  // So many from the line's front have been admitted.
  [[nodiscard]] std::size_t admitted() const { return admitted_; }
  [[nodiscard]] std::uint64_t remaining() const { return remaining_; }
  [[nodiscard]] bool is_resident(std::size_t stretch) const { return stretch < admitted_ && left_[stretch] > 0; }

  // What has not been drawn, in the line's order and without padding.
  [[nodiscard]] FrameLine rest() const;

 private:
  void admit(std::size_t slot);

  FrameLine line_;
  Random random_;
  std::vector<std::uint32_t> left_;  // of each stretch
  std::vector<std::size_t> slots_;   // a newcomer takes the slot of the stretch that left
  std::vector<std::uint64_t> sums_;  // a binary heap of the frames left under each node; its leaves are the slots
  std::size_t admitted_ = 0;
  std::uint64_t remaining_ = 0;
};

// A part of an epoch that was read in one layout.
struct EpochStage {
  SpanLayout layout;
  std::size_t pool_size = 1;
  std::vector<std::uint64_t> handed;  // by each span

  bool operator==(const EpochStage&) const = default;
};

// What is left of the epoch after `stages`, each of which cut what the one before had left. Throws if a span has
// delivered more than it held.
FrameLine line_after(std::span<const std::uint32_t> lengths, const OrderKey& key, std::span<const EpochStage> stages);

}  // namespace ommat
