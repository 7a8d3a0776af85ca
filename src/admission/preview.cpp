#include "admission/preview.h"

#include <algorithm>

#include "admission/intake.h"
#include "media/planes.h"
#include "resize/fit.h"
#include "resize/resize.h"

namespace ommat {

void decode_samples(const Part& part, std::span<const double> at, int max_side, const std::function<void(Image)>& visit,
                    const std::stop_token& stop) {
  if (std::holds_alternative<std::string>(part) || std::holds_alternative<Audio>(part)) return;
  Asset asset = std::move(survey({.messages = {{.parts = {part}}}}).front());
  asset.frames.clear();
  for (const double share : at) {
    const auto frame = static_cast<std::int64_t>(share * static_cast<double>(asset.clip.frames));
    asset.frames.push_back(std::min(frame, asset.clip.frames - 1));
  }
  asset.frames.erase(std::unique(asset.frames.begin(), asset.frames.end()), asset.frames.end());
  asset.working_bytes += resize_bytes(asset.clip.size, pixels_in(fit_within(asset.clip.size, max_side)));
  Intake(std::span(&asset, 1), Lane::bulk, stop).run([&](std::size_t, const Deadline& deadline) {
    decode_frames(asset, visit, deadline);
  });
}

std::optional<Image> preview_of(const std::vector<Part>& parts, int max_side, const std::stop_token& stop, double at) {
  std::optional<Image> preview;
  const auto shrink = [&](Image picture) {
    const Size size = fit_within(picture.size, max_side);
    preview = resize(std::move(picture), size, Filter::bilinear);
  };
  for (const Part& part : parts) {
    if (!preview) decode_samples(part, {&at, 1}, max_side, shrink, stop);
  }
  return preview;
}

}  // namespace ommat
