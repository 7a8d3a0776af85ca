#include <algorithm>
#include <array>
#include <deque>
#include <mutex>
#include <utility>

#include "admission/intake.h"
#include "base/error.h"
#include "media/part.h"
#include "media/video/decoder.h"
#include "sources/folder.h"
#include "sources/frame_items.h"
#include "sources/kinds.h"
#include "sources/names.h"

namespace ommat {
namespace {

constexpr std::size_t kVideosKeptOpen = 2;

// A source that is one file.
class LoneFile final : public FileTree {
 public:
  LoneFile(const std::string& location, const SharedSource& file)
      : address_(address_of_location(full_location(location))),
        opened_{file_name_of(location), file, file_version(*file)} {}

  void walk(const Visitor& visit, const std::stop_token&) const override {
    visit({opened_.name, opened_.file->size(), opened_.version, "", [this] { return opened_.file; }});
  }
  [[nodiscard]] OpenedFile open(const std::string&) const override { return opened_; }
  [[nodiscard]] std::string address_of(const std::string&) const override { return address_; }
  [[nodiscard]] bool is_remote() const override { return false; }

 private:
  std::string address_;
  OpenedFile opened_;
};

// An item's location is that of its video.
class VideoFramesSource final : public Source {
 public:
  VideoFramesSource(SourceOptions options, SharedTree tree)
      : Source(std::move(options), Kind::video_frames), tree_(std::move(tree)) {}

  struct OpenVideo {
    std::string location;
    OpenedFile opened;
    SharedIndex index;
  };

  void read_in_order(JobItem& item, const std::stop_token& stop) const override {
    item.frame = unless_bad_input([&] { return decode(item, stop); });
  }

  [[nodiscard]] std::vector<Part> media(const JobItem& item, const std::stop_token& stop) const override {
    return {Pixels{item.id, item.frame ? item.frame : decode(item, stop), options().detail}};
  }

  [[nodiscard]] std::optional<std::string> path_of(const JobItem& item) const override {
    return tree_->address_of(item.location);
  }

  [[nodiscard]] OpenVideo video_at(const std::string& location, const std::stop_token& stop) const {
    const std::scoped_lock lock(opening_);
    if (const auto known = std::ranges::find(open_, location, &OpenVideo::location); known != open_.end())
      return *known;
    OpenedFile opened = tree_->open(location);
    SharedIndex index = inspect_video(*opened.file, opened.name, {stop});
    if (open_.size() == kVideosKeptOpen) open_.pop_front();
    return open_.emplace_back(OpenVideo{location, std::move(opened), std::move(index)});
  }

 private:
  Skipped list(const std::vector<std::string>&, const Visit& visit, const std::stop_token& stop) const override {
    Skipped skipped;
    Occurrences pictures;
    const auto take = [&](const TreeFile& file) {
      const bool is_lone = file.location.empty();
      if (!is_lone && !is_media_file(file, *tree_)) {
        skipped.add(file.path);
      } else if (!is_lone && is_still(file)) {
        pictures.add(file.path);
      } else {
        return list_frames(file, visit, stop);
      }
      return true;
    };
    tree_->walk(take, stop);
    pictures.report("frames are taken of videos alone, so pictures are skipped", skipped.others);
    return skipped;
  }

  [[nodiscard]] bool is_still(const TreeFile& file) const {
    const MediaKind kind =
        unless_bad_input([&] { return sniff_media(*tree_->open(file.location).file); }, MediaKind::video);
    return kind == MediaKind::picture || kind == MediaKind::dicom || kind == MediaKind::pdf;
  }

  bool list_frames(const TreeFile& file, const Visit& visit, const std::stop_token& stop) const {
    const JobItem whole{.id = id_of_path(file.path), .content_version = file.version, .location = file.location};
    const SharedIndex index = unless_bad_input([&] { return video_at(file.location, stop).index; });
    if (!index) return visit(whole);  // whose row gets the error
    const FrameSteps steps = steps_in(*index);
    for (std::optional<std::int64_t> frame = steps.first(); frame; frame = steps.after(*frame)) {
      JobItem item = whole;
      item.id += fmt::format("/{}", *frame);
      item.frame_index = frame;
      item.timestamp = index->time(*frame) - index->time(0);
      set_until(item, steps.until(*frame));
      if (!visit(std::move(item))) return false;
    }
    return true;
  }

  [[nodiscard]] FrameSteps steps_in(const VideoIndex& index) const {
    return {options(), index.frames(), [&index](std::int64_t frame) { return index.time(frame) - index.time(0); }};
  }

  [[nodiscard]] std::shared_ptr<const Image> decode(const JobItem& item, const std::stop_token& stop) const {
    const OpenVideo video = video_at(item.location, stop);
    if (!item.frame_index && !item.timestamp) {
      throw failure("{}: could not be read when it was listed, and now can; run again", item.id);
    }
    if (!is_moment(item) && !video.opened.version.empty()) item.media_version = video.opened.version;
    const std::int64_t frame = is_moment(item) ? steps_in(*video.index).frame_at(*item.timestamp) : *item.frame_index;
    raise_notices(video.index->track().notices);

    std::shared_ptr<const Image> image;
    const auto keep = [&image](std::size_t, const VideoFrame& decoded) {
      image = std::make_shared<const Image>(decoded.image());
    };
    const std::scoped_lock lock(decoding_);
    const Reservation memory = reserve_for_decoding(item.id, decoder_and_image_bytes(video.index->track()), stop);
    decoder_.decode(video.index, *video.opened.file, std::array{frame}, keep, {stop});
    return image;
  }

  SharedTree tree_;
  mutable std::mutex opening_;
  mutable std::deque<OpenVideo> open_;
  mutable std::mutex decoding_;
  mutable VideoDecoder decoder_{VideoDecoder::Reading::ahead};
};

}  // namespace

std::unique_ptr<Source> open_video_frames_source(SourceOptions options, SharedTree videos) {
  return std::make_unique<VideoFramesSource>(std::move(options), std::move(videos));
}

std::unique_ptr<Source> open_video_frames_source(const SourceOptions& options, const SharedSource& file,
                                                 const std::stop_token& stop) {
  auto source = std::make_unique<VideoFramesSource>(options, std::make_shared<LoneFile>(options.location, file));
  // With no other video to go on with, its damage is the whole job's error.
  static_cast<void>(source->video_at("", stop));
  return source;
}

}  // namespace ommat
