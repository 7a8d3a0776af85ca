#pragma once

#include <array>

#include "models/family.h"
#include "resize/resize.h"

namespace ommat {

// The settings of a checkpoint's processors, from wherever transformers would take them.
Config image_settings(const std::filesystem::path& folder);
Config video_settings(const ModelFiles& files);

Filter resampling_filter(const Config& settings, Filter fallback);

// For each channel, what each byte becomes on its way into the encoder.
using PixelLevels = std::array<std::array<float, 256>, Image::kChannels>;

PixelLevels pixel_levels(const Config& settings, bool normalises_by_default = true);

}  // namespace ommat
