#include "admission/preview.h"

#include <algorithm>
#include <utility>

#include "admission/intake.h"
#include "media/document/document.h"
#include "media/document/page_ranges.h"
#include "media/planes.h"
#include "resize/fit.h"
#include "resize/resize.h"

namespace ommat {
namespace {

// Of a document, the pages that lie at those shares of it, at the least detail that fills `max_side`.
Part with_sampled_pages(Part part, std::span<const double> at, int max_side, const std::stop_token& stop) {
  constexpr int kSideAtLowDetail = 1024;
  auto* picture = std::get_if<Picture>(&part);
  if (picture != nullptr) picture->document = document_of(*picture);
  if (picture == nullptr || !picture->document) return part;
  const std::size_t count = picture->document->pages({stop});
  require_pages(picture->pages, count, picture->name);
  const std::vector<std::size_t> pages = pages_among(std::exchange(picture->pages, {}), count);
  for (const double share : at) {
    const std::size_t page =
        pages[std::min(static_cast<std::size_t>(share * static_cast<double>(pages.size())), pages.size() - 1)];
    picture->pages.push_back({page, page});
  }
  picture->detail = max_side < kSideAtLowDetail ? Detail::low : Detail::automatic;
  return part;
}

void decode_sampled_frames(Asset asset, std::span<const double> at, int max_side,
                           const std::function<void(Image)>& visit, const std::stop_token& stop) {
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

}  // namespace

void decode_samples(const Part& part, std::span<const double> at, int max_side, const std::function<void(Image)>& visit,
                    const std::stop_token& stop) {
  if (std::holds_alternative<std::string>(part) || std::holds_alternative<Audio>(part)) return;
  for (Asset& asset : probe_media({.messages = {{.parts = {with_sampled_pages(part, at, max_side, stop)}}}})) {
    decode_sampled_frames(std::move(asset), at, max_side, visit, stop);
  }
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
