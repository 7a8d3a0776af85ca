#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "export/outcome.h"
#include "sources/source.h"

namespace ommat {

// A picture in a format that trainers read.
struct PictureFile {
  std::shared_ptr<const Bytes> bytes;
  std::string_view suffix;  // ".jpg"
};

struct ItemMedia {
  std::vector<PictureFile> pictures;
  std::vector<Video> videos;
};

// Reads a job's items in their order. A picture keeps its bytes if Pillow reads its format, and else becomes a PNG.
class MediaReader {
 public:
  MediaReader(const Source& source, ExportOutcome& outcome, std::stop_token stop)
      : source_(source), outcome_(outcome), stop_(std::move(stop)) {}

  // Nothing for an item that is left out, which it counts.
  [[nodiscard]] std::optional<ItemMedia> read(JobItem item);

  // Notes how many files were converted.
  void finish() const;

 private:
  void add_picture(const Picture& picture, ItemMedia& media);

  const Source& source_;
  ExportOutcome& outcome_;
  std::stop_token stop_;
  std::int64_t converted_ = 0;
};

// That of the file that write_video() makes.
std::string suffix_of(const Video& video);

// Copies a whole video as it is. A part of one becomes an MP4 without sound.
void write_video(const Video& video, const std::filesystem::path& file, const std::stop_token& stop);

}  // namespace ommat
