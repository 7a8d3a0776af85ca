#include "base/frame_spacing.h"

#include <algorithm>
#include <cmath>

namespace ommat {

std::vector<std::int64_t> spread_frames(std::int64_t total, std::int64_t count, Spacing spacing, std::int64_t first) {
  const double step = static_cast<double>(total - 1) / static_cast<double>(std::max<std::int64_t>(count - 1, 1));
  const auto frame_at = [&](std::int64_t i) -> std::int64_t {
    if (spacing == Spacing::open_ended) return first + i * total / count;
    if (spacing == Spacing::exact) return first + (count == 1 ? (total - 1) / 2 : i * (total - 1) / (count - 1));
    if (i > 0 && i == count - 1) return first + total - 1;
    const double place = static_cast<double>(i) * step + static_cast<double>(first);
    return spacing == Spacing::nearest ? std::llrint(place) : static_cast<std::int64_t>(place);
  };
  std::vector<std::int64_t> frames;
  frames.reserve(static_cast<std::size_t>(count));
  for (std::int64_t i = 0; i < count; ++i) frames.push_back(frame_at(i));
  return frames;
}

}  // namespace ommat
