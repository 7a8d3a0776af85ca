#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <stop_token>
#include <string>

#include "base/json_fwd.h"

namespace ommat {

class CameraFrames;
struct DepthScale;

// These give one feature's statistics over one episode as LeRobot has them: {"min": [...], "q01": [...], "count": [n]}.

// For each place along the last axis, which has `width`. Numbers that are not finite are passed over.
Json column_statistics(std::span<const double> values, std::size_t width, std::int64_t rows);

// For each channel, over a sample of the frames and their pixels. Colours go from 0 to 1. Depth video is in
// millimetres, and depth pictures keep their own unit.
Json camera_statistics(const CameraFrames& frames, const std::optional<DepthScale>& depth, std::int64_t rows,
                       const std::stop_token& stop);

}  // namespace ommat
