#pragma once

#include <array>

#include "models/family.h"
#include "resize/resize.h"

namespace ommat {

// The settings of a checkpoint's processors, from wherever transformers would take them.
Config image_settings(const std::filesystem::path& folder);
Config video_settings(const ModelFiles& files);

Filter resampling_filter(const Config& settings, Filter fallback);

// For a family that takes a whole picture as one tile, at a size that depends on the picture's.
class SingleTilePreprocessor : public Preprocessor {
 public:
  explicit SingleTilePreprocessor(const Config& images) : filter_(resampling_filter(images, Filter::bicubic)) {}

  [[nodiscard]] std::vector<Image> cut(Image picture, Detail detail) const final;
  [[nodiscard]] Image fit(Image frame, const VideoLayout& layout) const final;

 private:
  [[nodiscard]] virtual Size picture_size(Size picture, Detail detail) const = 0;

  Filter filter_;
};

// For each channel, what each byte becomes on its way into the encoder.
using PixelLevels = std::array<std::array<float, 256>, Image::kChannels>;

PixelLevels pixel_levels(const Config& settings, bool normalises_by_default = true);

}  // namespace ommat
