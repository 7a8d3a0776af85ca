#include "admission/preview.h"

#include <algorithm>
#include <span>

#include "admission/intake.h"
#include "media/planes.h"
#include "resize/fit.h"
#include "resize/resize.h"

namespace ommat {

std::optional<Image> preview_of(const std::vector<Part>& parts, int max_side, const std::stop_token& stop, double at) {
  const auto visual = std::ranges::find_if(parts, [](const Part& part) {
    return !std::holds_alternative<std::string>(part) && !std::holds_alternative<Audio>(part);
  });
  if (visual == parts.end()) return std::nullopt;

  Asset asset = std::move(survey({.messages = {{.parts = {*visual}}}}).front());
  const Size size = fit_within(asset.clip.size, max_side);
  asset.frames = {
      std::min(asset.clip.frames - 1, static_cast<std::int64_t>(at * static_cast<double>(asset.clip.frames)))};
  asset.working_bytes += resize_bytes(asset.clip.size, pixels_in(size));
  std::optional<Image> preview;
  Intake(std::span(&asset, 1), Lane::bulk, stop).run([&](std::size_t, const Deadline& deadline) {
    decode_frames(asset, [&](Image frame) { preview = resize(std::move(frame), size, Filter::bilinear); }, deadline);
  });
  return preview;
}

}  // namespace ommat
