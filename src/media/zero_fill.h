#pragma once

#include <algorithm>

#include "base/bytes.h"

// An unfinished download or copy often has its full length, with zeros for what never came. Most codecs read those as
// valid data, so each looks for more zeros than its encoders would write.
namespace ommat {

inline std::size_t trailing_zeros(ByteView bytes) { return bytes.size() - (as_text(bytes).find_last_not_of('\0') + 1); }

inline bool has_zero_run(ByteView bytes, std::size_t length) {
  return !std::ranges::search_n(bytes, static_cast<std::ptrdiff_t>(length), 0).empty();
}

}  // namespace ommat
