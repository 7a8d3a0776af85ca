#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "media/video/bitstream.h"
#include "media/video/demuxer.h"
#include "media/video/index.h"

namespace ommat {

// Lists a file's coded frames, all or some.
class VideoScanner {
 public:
  enum class Mp4Packets { unread, sampled };  // a few tell what its header may leave out

  // Refuses a file whose video is absent, unsupported or over the limits.
  VideoScanner(const ByteSource& source, std::string_view name, const Deadline& deadline);

  // Whether the whole list costs too much, and seeking by time can take its place as far as it has been scanned.
  [[nodiscard]] bool prefers_seeking() const;
  [[nodiscard]] std::int64_t declared_end() const;  // in ticks; 0 if the header does not say
  [[nodiscard]] std::int64_t ticks_in(double seconds) const;

  // From where the scanner stands: to the end, or as far as is needed to hold every frame up to `until`. An MP4's
  // packets are not read.
  [[nodiscard]] SharedIndex scan(std::optional<std::int64_t> until = {});
  [[nodiscard]] SharedIndex scan_all(Mp4Packets mp4_packets);

  void seek(std::int64_t ticks);
  // Whether seeking to either time leads to the same keyframe.
  [[nodiscard]] bool share_keyframe(std::int64_t ticks, std::int64_t other) const;

 private:
  // The packets of one scan, in the order of decoding.
  struct Listing {
    std::vector<VideoPacket> packets;
    std::vector<CodedPicture> pictures;  // one for each packet, or none
    std::int64_t latest = INT64_MIN;
    std::int64_t last_ticks = 0;  // how long the latest frame is shown
  };

  void add(const AVPacket& packet, Listing& listing);
  void note_changes(const AVPacket& packet, std::size_t place);
  void note_place(const AVPacket& packet, const Listing& listing);
  void read_headers(const AVPacket& packet, Listing& listing);
  void settle_times(Listing& listing);
  void check_end(const VideoIndex& index) const;
  [[nodiscard]] SharedIndex finish(Listing listing);

  void probe_keyframes(const VideoIndex& index);
  [[nodiscard]] std::vector<CodedPicture> pictures_if_reordered(const VideoIndex& index) const;

  const ByteSource& source_;
  Deadline deadline_;
  Demuxer demuxer_;
  AVStream& stream_;
  VideoTrack track_;
  std::optional<FormatProbe> probe_;
  std::optional<PictureParser> parser_;
  std::optional<std::uint64_t> packet_header_;  // the bytes between a packet's place and its data
  bool has_presentation_times_ = false;
  bool is_retimed_ = false;
};

}  // namespace ommat
