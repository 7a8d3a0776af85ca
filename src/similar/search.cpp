#include "similar/search.h"

#include <algorithm>

#include "base/error.h"
#include "kernels/compute.h"

namespace ommat {

std::vector<SearchHit> search_vectors(const VectorIndex& index, std::span<const float> query, std::size_t top,
                                      int threads, const std::stop_token& stop) {
  if (query.size() != index.dimension()) {
    throw bad_input("{}: its vectors have {} dimensions, and the query's has {}; use the model that made them",
                    index.folder().string(), index.dimension(), query.size());
  }
  constexpr std::size_t kRowsPerScan = 16'384;
  const std::vector<std::int16_t> wanted = to_fixed(query);
  std::vector<SearchHit> hits(index.rows());
  Compute(threads).for_each(divide_up(hits.size(), kRowsPerScan), [&](std::size_t task, Scratch&) {
    if (stop.stop_requested()) throw cancelled();
    const std::size_t first = task * kRowsPerScan;
    const std::size_t end = std::min(first + kRowsPerScan, hits.size());
    for (std::size_t row = first; row < end; ++row) hits[row] = {row, cosine(wanted, index.vector(row))};
    index.release(first, end - first);
  });
  const auto end = hits.begin() + static_cast<std::ptrdiff_t>(std::min(top, hits.size()));
  std::ranges::partial_sort(hits, end, {}, [](const SearchHit& hit) { return std::pair(-hit.score, hit.row); });
  return {hits.begin(), end};
}

}  // namespace ommat
