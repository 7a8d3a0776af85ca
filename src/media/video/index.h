#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "base/byte_source.h"
#include "base/units.h"
#include "media/deadline.h"
#include "media/video/track.h"

namespace ommat {

inline constexpr std::int64_t kMaxVideoLength = 10'000'000;  // in frames
inline constexpr std::uint64_t kMaxPacketBytes = 128 * kMiB;
inline constexpr int kMaxReordered = 16;  // frames, in H.264 and HEVC

// One coded frame.
struct VideoPacket {
  std::int64_t ticks = 0;    // its presentation time
  std::uint64_t offset = 0;  // of its data, or only somewhere before that if the track is not addressable
  std::uint32_t size = 0;
  bool is_key = false;
  bool is_shown = true;          // an edit list hides some that others need
  bool is_second_field = false;  // of the frame in the packet before it
  bool is_damaged = false;       // as the container can tell
};

// Where and when every frame of a video is. Frames count from 0 in the order shown. It never changes, so any number
// of threads may share it. It takes 28 bytes a frame.
class VideoIndex {
 public:
  // The packets are in the order of decoding; frames that precede the first keyframe are left out.
  // `last_ticks` is how long the last frame is shown.
  VideoIndex(VideoTrack track, std::vector<VideoPacket> packets, std::int64_t last_ticks);

  [[nodiscard]] const VideoTrack& track() const { return track_; }
  [[nodiscard]] std::int64_t frames() const { return static_cast<std::int64_t>(shown_.size()); }

  // On the file's own clock, in seconds, with B-frame offsets and edit lists applied. time(frames()) is the end.
  [[nodiscard]] double time(std::int64_t frame) const;
  [[nodiscard]] std::int64_t ticks(std::int64_t frame) const;
  // The first frame at or after this time, or frames().
  [[nodiscard]] std::int64_t first_from(double seconds) const;
  // The frame that is on screen at this time; before the first, that one.
  [[nodiscard]] std::int64_t shown_at(double seconds) const;
  // The caller judges whether it is near enough.
  [[nodiscard]] std::int64_t nearest(double seconds) const;

  // The frame at which decoding starts, to reach this one. Frames that share it are best decoded in one call.
  [[nodiscard]] std::int64_t keyframe_of(std::int64_t frame) const;

  // The one range that holds all the bytes needed to decode the frames from `first` up to, but without, `end`.
  // This and ranges() are for an addressable track.
  [[nodiscard]] ByteRange range(std::int64_t first, std::int64_t end) const;
  // The same for any frames, as ranges in rising order. Those at most `gap` bytes apart are joined.
  [[nodiscard]] std::vector<ByteRange> ranges(std::span<const std::int64_t> frames, std::uint64_t gap = 0) const;

  // A frame needs the packets from start_of(frame) to end_of(frame).
  [[nodiscard]] std::span<const VideoPacket> packets() const { return packets_; }
  [[nodiscard]] std::size_t packet_of(std::int64_t frame) const;
  [[nodiscard]] std::size_t start_of(std::int64_t frame) const;
  [[nodiscard]] std::size_t end_of(std::int64_t frame) const;  // packet_of(frame), or its second field
  // False if the file is cut short before this packet ends.
  [[nodiscard]] bool is_within(std::size_t packet, const ByteSource& source) const;

  // The most frames that are decoded before another and shown after it.
  [[nodiscard]] int reorder_depth() const { return reorder_depth_; }
  [[nodiscard]] std::size_t memory_bytes() const;

 private:
  VideoTrack track_;
  std::vector<VideoPacket> packets_;
  std::vector<std::uint32_t> shown_;  // each frame's packet
  std::vector<std::uint32_t> keys_;   // the packets at which decoding can start
  std::int64_t last_ticks_;
  int reorder_depth_ = 0;
};

using SharedIndex = std::shared_ptr<const VideoIndex>;

// Decodes nothing. Of an MP4 it reads only the headers, in a few reads; other containers are read through. An MP4 that
// is cut short after its header has an index, whose ranges end beyond the file.
SharedIndex index_video(const ByteSource& source, std::string_view name, const Deadline& deadline = {});

// The same for frames that are to look as a player shows them. It also reads a few of an MP4's packets.
SharedIndex inspect_video(const ByteSource& source, std::string_view name, const Deadline& deadline = {});

}  // namespace ommat
