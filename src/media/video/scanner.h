#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "media/video/demuxer.h"
#include "media/video/index.h"

namespace ommat {

// Lists a file's coded frames, all or some.
class VideoScanner {
 public:
  // Refuses a file whose video is absent, unsupported or over the limits.
  VideoScanner(const ByteSource& source, std::string_view name, const Deadline& deadline);

  [[nodiscard]] const VideoTrack& track() const { return track_; }
  // Whether the whole list costs too much, and seeking by time can take its place.
  [[nodiscard]] bool prefers_seeking() const;
  [[nodiscard]] std::int64_t declared_end() const;  // in ticks

  // From where the scanner stands: to the end, or as far as is needed to hold every frame up to `until`.
  [[nodiscard]] SharedIndex scan(std::optional<std::int64_t> until = {});
  void seek(std::int64_t ticks);
  // Whether seeking to either time leads to the same keyframe.
  [[nodiscard]] bool share_keyframe(std::int64_t ticks, std::int64_t other) const;

 private:
  [[nodiscard]] std::uint64_t data_offset(const AVPacket& packet);

  const ByteSource& source_;
  Demuxer demuxer_;
  AVStream& stream_;
  VideoTrack track_;
  std::optional<std::uint64_t> block_header_;  // the bytes between a Matroska block's start and its data
};

}  // namespace ommat
