#include "review_page/item_views.h"

#include "admission/preview.h"
#include "base/error.h"
#include "base/json.h"
#include "media/document/document.h"
#include "media/document/page_ranges.h"
#include "media/picture/jpeg_writer.h"
#include "server/http/http_error.h"

namespace ommat {
namespace {

constexpr int kTileSide = 400;
constexpr int kEnlargedSide = 1'600;
constexpr int kPictureQuality = 85;
constexpr std::size_t kMomentsOfVideo = 21;

struct ItemView {
  Part part;
  double at = 0.5;  // in a video, from 0 to 1
};

void add_page_views(const Picture& whole, std::vector<ItemView>& views, const std::stop_token& stop) {
  for (const std::size_t page : pages_among(whole.pages, whole.document->pages({stop}))) {
    if (views.size() == kMaxPictures) return;
    views.push_back({Picture{.name = whole.name, .pages = {{page, page}}, .document = whole.document}});
  }
}

std::vector<ItemView> views_among(const std::vector<Part>& media, const std::stop_token& stop) {
  std::vector<ItemView> views;
  for (const Part& part : media) {
    if (const auto* picture = std::get_if<Picture>(&part); picture != nullptr && picture->document) {
      add_page_views(*picture, views, stop);
    } else if (picture != nullptr || std::holds_alternative<Pixels>(part)) {
      views.push_back({part});
    }
    if (!std::holds_alternative<Video>(part)) continue;
    for (std::size_t i = 0; i < kMomentsOfVideo; ++i) {
      views.push_back({part, static_cast<double>(i) / (kMomentsOfVideo - 1)});
    }
  }
  return views;
}

}  // namespace

Bytes picture_of_item(const StoredLabelJob& job, std::int64_t position, std::optional<std::size_t> view,
                      PictureSize size, const std::stop_token& stop) {
  const std::vector<ItemView> views =
      views_among(job.source().media(job.journal().item_at(position).value(), stop), stop);
  if (view.value_or(0) >= views.size()) throw HttpError(404, "not_found", "the item has no such picture");
  const ItemView& chosen = views[view.value_or(0)];
  const int side = size == PictureSize::large ? kEnlargedSide : kTileSide;
  return encode_jpeg(preview_of({chosen.part}, side, stop, view ? chosen.at : 0.5).value(), kPictureQuality);
}

Json details_of_item(const StoredLabelJob& job, std::int64_t position, std::size_t prompt,
                     const std::stop_token& stop) {
  const JobItem item = job.journal().item_at(position).value();
  Json details = {{"question", job.labeller().question(item, prompt)}, {"views", 1}};
  if (const std::optional<ItemResult> result = job.journal().result_of(item); result && result->error) {
    details["error"] = *result->error;
  }
  if (job.source().is_by_frame()) return details;
  try {
    const std::vector<ItemView> views = views_among(job.source().media(item, stop), stop);
    details["views"] = views.size();
    if (!views.empty() && std::holds_alternative<Video>(views.front().part)) details["view"] = kMomentsOfVideo / 2;
  } catch (const Error& error) {
    details["error"] = error.what();
  }
  return details;
}

}  // namespace ommat
