#include "models/pixels.h"

#include "base/option.h"

namespace ommat {
namespace {

// transformers 5 saves them inside the processor's file.
Config processor_part(const std::filesystem::path& folder, const char* name) {
  return Config::read_if_present(folder / "processor_config.json").section(name);
}

std::vector<double> per_channel(const Config& settings, std::string_view key) {
  std::vector<double> values = settings.numbers(key);
  if (values.size() <= 1) values.assign(Image::kChannels, values.empty() ? 0.5 : double{values.front()});
  if (values.size() != Image::kChannels) throw settings.wrong(key, "must have one number for each of three channels");
  return values;
}

}  // namespace

Config image_settings(const std::filesystem::path& folder) {
  const Config part = processor_part(folder, "image_processor");
  return part.keys().empty() ? Config::read(folder / "preprocessor_config.json") : part;
}

Config video_settings(const ModelFiles& files) {
  Config part = processor_part(files.folder, "video_processor");
  if (!part.keys().empty()) return part;
  const std::filesystem::path own = files.folder / "video_preprocessor_config.json";
  return Config::read_if_present(std::filesystem::exists(own) ? own : files.folder / "preprocessor_config.json");
}

Filter resampling_filter(const Config& settings, Filter fallback) {
  if (!settings.flag("do_resize", true))
    throw settings.wrong("do_resize", fmt::format("must be true; use {} for less", option::kDetail));
  const std::size_t number = settings.size("resample", static_cast<std::size_t>(fallback));
  if (number > 3) throw settings.wrong("resample", "must be 1 (Lanczos), 2 (bilinear) or 3 (bicubic)");
  return static_cast<Filter>(number);
}

std::vector<Image> SingleTilePreprocessor::cut(Image picture, Detail detail) const {
  const Size size = picture_size(picture.size, detail);
  std::vector<Image> tiles;
  tiles.push_back(resize(std::move(picture), size, filter_));
  return tiles;
}

Image SingleTilePreprocessor::fit(Image frame, const VideoLayout& layout) const {
  return resize(std::move(frame), layout.frame_size, filter_, Rounding::torchvision);
}

PixelLevels pixel_levels(const Config& settings, bool normalises_by_default) {
  const double factor = settings.flag("do_rescale", true) ? settings.positive("rescale_factor", 1.0 / 255) : 1;
  const bool normalises = settings.flag("do_normalize", normalises_by_default);
  const std::vector<double> mean = per_channel(settings, "image_mean");
  const std::vector<double> deviation = per_channel(settings, "image_std");
  PixelLevels levels;
  for (std::size_t channel = 0; channel < levels.size(); ++channel) {
    for (std::size_t byte = 0; byte < levels[channel].size(); ++byte) {
      float& level = levels[channel][byte] = static_cast<float>(static_cast<double>(byte) * factor);
      if (normalises) level = (level - static_cast<float>(mean[channel])) / static_cast<float>(deviation[channel]);
    }
  }
  return levels;
}

}  // namespace ommat
