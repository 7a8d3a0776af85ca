#pragma once

#include <algorithm>
#include <cstdint>

namespace ommat {

// The part of a resource that bulk requests must leave free, so that they cannot shut interactive ones out.
struct InteractiveShare {
  std::uint64_t one_in = 4;
  bool rounds_up = false;
};

// How much of `free` bulk requests may take. The share is never the whole capacity.
constexpr std::uint64_t free_for_bulk(std::uint64_t free, std::uint64_t capacity, InteractiveShare share = {}) {
  const std::uint64_t reserved = (capacity + (share.rounds_up ? share.one_in - 1 : 0)) / share.one_in;
  return free - std::min({free, reserved, capacity - 1});
}

}  // namespace ommat
