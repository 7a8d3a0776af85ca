#pragma once

#include <cstddef>
#include <string_view>
#include <vector>

namespace ommat::doctags {

inline constexpr std::size_t kMaxTableCells = 1 << 18;

// Rows of equal length. A cell that spans several places is in each of them.
using Grid = std::vector<std::vector<std::string_view>>;

// Reads OTSL, the tables of DocTags: a tag for each cell with its text after it, and <nl> after each row. The grid
// points into `text`. Throws if it would have more than kMaxTableCells.
Grid read_otsl(std::string_view text);

}  // namespace ommat::doctags
