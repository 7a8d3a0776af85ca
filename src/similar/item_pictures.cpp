#include "similar/item_pictures.h"

#include <algorithm>
#include <array>
#include <utility>

#include "admission/preview.h"
#include "base/error.h"
#include "sources/stored_source.h"

namespace ommat {
namespace {

constexpr std::array kComparedFrames = {0.1, 0.3, 0.5, 0.7, 0.9};  // as shares of a video

}  // namespace

ItemPictures::ItemPictures(const VectorIndex& index, std::stop_token stop)
    : index_(index),
      stop_(std::move(stop)),
      stored_(index.folder(), stop_),
      sketches_(index.rows()),
      qualities_(index.rows()) {
  if (const JobCounts counts = stored_.journal().counts(); counts.pending() > 0) {
    throw bad_input("{}: {} of its {} items are not embedded yet; run embed again to finish it",
                    index.folder().string(), counts.pending(), counts.items);
  }
  source_ = open_stored_source(stored_.journal().settings(), stop_);
}

std::optional<std::size_t> ItemPictures::read(std::uint32_t row, const std::function<void(Image)>& on_picture) {
  const std::optional<JobItem> item = stored_.journal().item_at(index_.position(row));
  if (!item || item->id != index_.id(row)) {
    throw bad_input("{}: its {} has other rows than the job that made it; run embed again, which rewrites it",
                    index_.folder().string(), kEmbeddingsFile);
  }
  try {
    const std::vector<Part> media = source_->media(*item, stop_);
    if (item->media_version.value_or(item->content_version) != item->content_version) {
      throw bad_input("{}: has changed", item->id);
    }
    std::size_t file_bytes = 0;
    for (const Part& part : media) {
      decode_samples(part, kComparedFrames, Thumbnail::kMaxSide, on_picture, stop_);
      if (const auto* picture = std::get_if<Picture>(&part); picture != nullptr && picture->file)
        file_bytes += picture->file->size();
    }
    return file_bytes;
  } catch (const Error& error) {
    if (error.fault() != Fault::bad_input) throw;
    const std::scoped_lock lock(mutex_);
    if (unread_.empty() || row < *unread_.begin()) first_unread_ = error.what();
    unread_.insert(row);
    return std::nullopt;
  }
}

void ItemPictures::make_sketch(std::uint32_t row) {
  std::unique_ptr<Sketch> first;
  const auto keep_first = [&first](Image picture) {
    if (!first) first = std::make_unique<Sketch>(std::move(picture));
  };
  const std::optional<std::size_t> file_bytes = read(row, keep_first);
  if (!file_bytes || !first) return;
  qualities_[row] = {std::int64_t{first->original.width} * first->original.height, *file_bytes};
  sketches_[row] = std::move(first);
}

std::vector<Thumbnail> ItemPictures::thumbnails(std::uint32_t row) {
  std::vector<Thumbnail> all;
  if (!read(row, [&all](Image picture) { all.emplace_back(std::move(picture)); })) all.clear();
  return all;
}

std::optional<std::string> ItemPictures::note_on_unread() const {
  if (unread_.empty()) return std::nullopt;
  if (std::ranges::all_of(sketches_, std::logical_not())) {
    throw bad_input("{}: none of the pictures to compare could be read ({}); put the source back, or run embed again",
                    index_.folder().string(), first_unread_);
  }
  return fmt::format("{}: left out {} that went or changed after embedding ({}); run embed again to catch up",
                     index_.folder().string(), unread_.size() == 1 ? "1 item" : fmt::format("{} items", unread_.size()),
                     first_unread_);
}

}  // namespace ommat
