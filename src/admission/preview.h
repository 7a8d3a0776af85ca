#pragma once

#include <functional>
#include <optional>
#include <span>
#include <stop_token>
#include <vector>

#include "base/request.h"

namespace ommat {

// Passes on a picture, or the frames or pages that are `at` from 0 to 1 of the way through, each once and at full
// size; nothing for text or sound. It waits for the memory budget as a request does, with room for `visit` to resize
// each to `max_side`, and throws for media that are broken or do not fit.
void decode_samples(const Part& part, std::span<const double> at, int max_side, const std::function<void(Image)>& visit,
                    const std::stop_token& stop);

// The first picture among `parts`, or a frame of their first video, `at` from 0 to 1 of the way through. It is shrunk
// so that no side is over `max_side`.
std::optional<Image> preview_of(const std::vector<Part>& parts, int max_side, const std::stop_token& stop,
                                double at = 0.5);

}  // namespace ommat
