#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <vector>

#include "kernels/compute.h"
#include "similar/vector_index.h"

namespace ommat {

inline constexpr std::size_t kNeighbours = 8;

struct NearPair {
  std::uint32_t query = 0;
  std::uint32_t found = 0;

  auto operator<=>(const NearPair&) const = default;
};

// For each row of `queries`, the kNeighbours nearest rows of `base` that reach `least_cosine`. If the two are one
// index, a row is not its own neighbour. `on_progress` gets the rows of `base` done since its last call, and may throw.
//
// A small base is compared whole. A large one is cut into cells by k-means, and a query is compared only with its
// nearest few cells (an inverted file), so it can miss a neighbour. The result does not depend on the threads.
std::vector<NearPair> find_near_pairs(Compute& compute, const VectorIndex& queries, const VectorIndex& base,
                                      float least_cosine, const std::function<void(std::size_t)>& on_progress);

}  // namespace ommat
