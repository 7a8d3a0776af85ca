#include <algorithm>
#include <array>
#include <mutex>

#include "base/ascii.h"
#include "base/error.h"
#include "media/part.h"
#include "media/video/decoder.h"
#include "sources/kinds.h"

namespace ommat {
namespace {

// Remote files with these endings are not worth a request each.
constexpr auto kSidecarSuffixes =
    std::to_array<std::string_view>({".txt", ".json", ".jsonl", ".xml", ".csv", ".md", ".yaml", ".yml", ".parquet"});

// Metadata that operating systems and archivers leave behind, often with a picture's suffix.
bool is_system_file(const std::string& path) {
  const std::string marked = "/" + ascii::lower(path);
  const auto has = [&marked](std::string_view text) { return marked.find(text) != marked.npos; };
  return has("/.") || has("/__macosx/") || has("/@eadir/") || marked.ends_with("/dicomdir");
}

class FolderSource final : public Source {
 public:
  FolderSource(SourceOptions options, SharedStore store) : Source(std::move(options)), store_(std::move(store)) {}

  [[nodiscard]] Kind kind() const override { return Kind::folder; }

  [[nodiscard]] std::vector<Part> media(const JobItem& item, const std::stop_token&) const override {
    return {media_part(item.location, store_->open(item.location), options().detail, options().frames)};
  }

 private:
  Skipped list(const std::vector<std::string>&, const std::function<bool(JobItem)>& visit,
               const std::stop_token& stop) const override {
    Skipped skipped;
    std::int64_t seen = 0;
    store_->list("", [&](const FileInfo& file) {
      if (stop.stop_requested()) throw cancelled();
      if (!is_media(file)) {
        if (skipped.count++ == 0) skipped.example = file.path;
        return true;
      }
      return seen++ % every() != 0 ||
             visit({.id = file.path, .content_version = file_version(file.size, file.version), .location = file.path});
    });
    return skipped;
  }

  // A file with a media suffix counts whatever it holds, and so does an unreadable one, so that its row gets an error.
  [[nodiscard]] bool is_media(const FileInfo& file) const {
    if (is_system_file(file.path)) return false;
    if (has_media_suffix(file.path)) return true;
    const std::string name = ascii::lower(file.path);
    const auto ends_name = [&name](std::string_view suffix) { return name.ends_with(suffix); };
    constexpr std::uint64_t kSmallestMedia = 16;
    if (file.size < kSmallestMedia || (!store_->local_folder() && std::ranges::any_of(kSidecarSuffixes, ends_name))) {
      return false;
    }
    const MediaKind kind = unless_bad_input([&] { return sniff_media(*store_->open(file.path)); }, MediaKind::picture);
    return kind == MediaKind::picture || kind == MediaKind::dicom || kind == MediaKind::video;
  }

  SharedStore store_;
};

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
    visit({.id = file_name_of(options().location), .content_version = file_version(file_->size(), version_of(*file_))});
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

std::unique_ptr<Source> open_folder_source(SourceOptions options, SharedStore store) {
  return std::make_unique<FolderSource>(std::move(options), std::move(store));
}

std::unique_ptr<Source> open_file_source(SourceOptions options, SharedSource file) {
  return std::make_unique<FileSource>(std::move(options), std::move(file));
}

std::unique_ptr<Source> open_video_frames_source(SourceOptions options, SharedSource file) {
  return std::make_unique<VideoFramesSource>(std::move(options), std::move(file));
}

}  // namespace ommat
