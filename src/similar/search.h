#pragma once

#include <cstddef>
#include <span>
#include <stop_token>
#include <vector>

#include "similar/vector_index.h"

namespace ommat {

inline constexpr std::size_t kDefaultSearchResults = 10;
inline constexpr std::size_t kMaxSearchResults = 1'000'000;

struct SearchHit {
  std::size_t row = 0;  // of the index
  float score = 0;      // the cosine
};

// The `top` rows nearest to a unit vector, best first and then in the source's order. Every row is compared.
std::vector<SearchHit> search_vectors(const VectorIndex& index, std::span<const float> query, std::size_t top,
                                      int threads, const std::stop_token& stop);

}  // namespace ommat
