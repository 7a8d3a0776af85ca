#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "kernels/compute.h"
#include "similar/near_pairs.h"

namespace ommat {

// Rows of an index. The first is the one to keep.
using RowGroup = std::vector<std::uint32_t>;

// Of copies, the greatest is kept.
struct Quality {
  std::int64_t pixels = 0;
  std::size_t file_bytes = 0;  // at equal size, the smaller file has lost more

  auto operator<=>(const Quality&) const = default;
};

// Makes the test of whether a row is a copy of `kept`. Each test stays on one thread.
using CopyTest = std::function<std::function<bool(std::uint32_t row)>(std::uint32_t kept)>;

// Groups the rows that `candidates` connect. Every member is tested against the row that is kept, so a chain of small
// changes, such as a slow video, does not end in one group. Of equal quality, the earlier row is kept.
std::vector<RowGroup> group_copies(Compute& compute, std::span<const NearPair> candidates,
                                   const std::function<Quality(std::uint32_t)>& quality_of, const CopyTest& test_for);

// A group for each `found` row, with those of its `query` rows that are copies of it. The two are of different indexes.
std::vector<RowGroup> group_copies_across(Compute& compute, std::span<const NearPair> candidates,
                                          const CopyTest& test_for);

}  // namespace ommat
