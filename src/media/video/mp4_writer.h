#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <stop_token>
#include <string>

#include "base/byte_source.h"
#include "media/video/encoder.h"
#include "media/video/index.h"

struct AVFormatContext;

namespace ommat {

// Whether decoding can start at this frame.
bool is_keyframe(const VideoIndex& index, std::int64_t frame);

// Whether the frames from `first` up to, but without, `end` can be copied into an MP4 without any later frame.
bool is_separable(const VideoIndex& index, std::int64_t first, std::int64_t end);

// Joins parts of videos into an MP4 without sound, in which frame N is shown at exactly N / fps.
class Mp4Writer {
 public:
  Mp4Writer(std::filesystem::path file, double fps) : file_(std::move(file)), fps_(fps) {}

  [[nodiscard]] std::int64_t frames() const { return frames_; }
  [[nodiscard]] std::uint64_t bytes() const { return bytes_; }
  [[nodiscard]] std::string codec() const;  // once it has frames

  // Whether the last frame that it copied is the one before this.
  [[nodiscard]] bool leads_up_to(const VideoIndex& index, std::int64_t frame) const;

  // One file has one coding. An empty one takes any.
  [[nodiscard]] bool can_copy_from(const VideoIndex& index, const ByteSource& source, std::int64_t keyframe) const;
  [[nodiscard]] bool can_encode(const VideoTrack& track) const;

  // The frames are separable, and either it leads up to them or it can copy from the first.
  void copy(const VideoIndex& index, const ByteSource& source, std::int64_t first, std::int64_t end,
            const std::stop_token& stop);

  // `frames` never decrease, and may repeat.
  void encode(const SharedIndex& index, const ByteSource& source, std::span<const std::int64_t> frames,
              VideoQuality quality, const std::stop_token& stop);

  // Puts the index before the frames, for readers that stream.
  void finish();

 private:
  void start(const AVCodecParameters& parameters, int reorder_depth);
  void write(AVPacket& packet, std::int64_t shown_as);
  void require(int code) const;

  std::filesystem::path file_;
  double fps_;
  std::shared_ptr<AVFormatContext> format_;
  std::shared_ptr<const AVCodecParameters> source_coding_;
  bool is_encoded_ = false;
  int reorder_depth_ = 0;
  std::int64_t frame_ticks_ = 0;
  std::int64_t frames_ = 0;
  std::uint64_t bytes_ = 0;
  std::string copied_from_;  // these three say where the last copy ended
  std::int64_t next_frame_ = 0;
  std::size_t next_packet_ = 0;
};

}  // namespace ommat
