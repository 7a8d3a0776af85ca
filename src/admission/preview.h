#pragma once

#include <optional>
#include <stop_token>
#include <vector>

#include "base/request.h"

namespace ommat {

// The first picture among `parts`, or a frame of their first video, `at` from 0 to 1 of the way through. It is shrunk
// so that no side is over `max_side`. It waits for the memory budget as a request does, and throws for media that are
// broken or do not fit.
std::optional<Image> preview_of(const std::vector<Part>& parts, int max_side, const std::stop_token& stop,
                                double at = 0.5);

}  // namespace ommat
