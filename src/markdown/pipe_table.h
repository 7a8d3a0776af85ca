#pragma once

#include <cstdint>
#include <string>

#include "base/units.h"
#include "markdown/otsl.h"

namespace ommat::doctags {

inline constexpr std::uint64_t kMaxTableBytes = 16 * kMiB;

// A Markdown table whose header is the first row, padded as Python's tabulate pads it, with numbers to the right.
// Throws if the padding would make it larger than kMaxTableBytes.
std::string pipe_table(const Grid& grid);

}  // namespace ommat::doctags
