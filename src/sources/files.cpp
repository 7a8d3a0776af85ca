#include <algorithm>
#include <array>
#include <mutex>

#include "base/error.h"
#include "media/part.h"
#include "media/video/decoder.h"
#include "sources/kinds.h"
#include "sources/names.h"

namespace ommat {
namespace {

class FileSource final : public Source {
 public:
  FileSource(SourceOptions options, SharedSource file) : Source(std::move(options)), file_(std::move(file)) {}

  [[nodiscard]] Kind kind() const override { return Kind::file; }

  [[nodiscard]] std::vector<Part> media(const JobItem& item, const std::stop_token&) const override {
    return {media_part(item.id, file_, options().detail, options().frames)};
  }

 private:
  Skipped list(const std::vector<std::string>&, const std::function<bool(JobItem)>& visit,
               const std::stop_token&) const override {
    visit({.id = id_of_path(file_name_of(options().location)),
           .content_version = file_version(file_->size(), version_of(*file_))});
    return {};
  }

  SharedSource file_;
};

class VideoFramesSource final : public Source {
 public:
  VideoFramesSource(SourceOptions options, SharedSource file)
      : Source(std::move(options)),
        file_(std::move(file)),
        name_(file_name_of(this->options().location)),
        index_(inspect_video(*file_, name_)) {}

  [[nodiscard]] Kind kind() const override { return Kind::video_frames; }

  void read_in_order(JobItem& item, const std::stop_token&) const override {
    item.frame = unless_bad_input([&] { return decode(item); });
  }

  [[nodiscard]] std::vector<Part> media(const JobItem& item, const std::stop_token&) const override {
    return {Pixels{item.id, item.frame ? item.frame : decode(item), options().detail}};
  }

 private:
  Skipped list(const std::vector<std::string>&, const std::function<bool(JobItem)>& visit,
               const std::stop_token&) const override {
    const FrameChoice& choice = options().frames;
    const double origin = index_->time(0);
    const std::int64_t end = choice.end ? index_->first_from(origin + *choice.end) : index_->frames();
    const std::string content_version = file_version(file_->size(), version_of(*file_));
    for (std::int64_t frame = index_->first_from(origin + choice.start.value_or(0)); frame < end; frame += every()) {
      const double time = index_->time(frame) - origin;
      if (!visit({.id = fmt::format("{}/{}", name_, frame),
                  .content_version = content_version,
                  .frame_index = frame,
                  .timestamp = time})) {
        break;
      }
    }
    return {};
  }

  [[nodiscard]] std::shared_ptr<const Image> decode(const JobItem& item) const {
    const std::scoped_lock lock(mutex_);
    std::shared_ptr<const Image> image;
    decoder_.decode(index_, *file_, std::array{*item.frame_index}, [&image](std::size_t, const VideoFrame& frame) {
      image = std::make_shared<const Image>(frame.image());
    });
    return image;
  }

  SharedSource file_;
  std::string name_;
  SharedIndex index_;
  mutable std::mutex mutex_;
  mutable VideoDecoder decoder_{VideoDecoder::Reading::ahead};
};

}  // namespace

std::unique_ptr<Source> open_file_source(SourceOptions options, SharedSource file) {
  return std::make_unique<FileSource>(std::move(options), std::move(file));
}

std::unique_ptr<Source> open_video_frames_source(SourceOptions options, SharedSource file) {
  return std::make_unique<VideoFramesSource>(std::move(options), std::move(file));
}

}  // namespace ommat
