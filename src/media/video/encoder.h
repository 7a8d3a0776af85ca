#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>

struct AVCodecContext;
struct AVCodecParameters;
struct AVPacket;

namespace ommat {

class VideoFrame;
struct VideoTrack;

enum class VideoQuality { high, lossless };

// Encodes a track's frames again as they are stored, with a keyframe every second frame as LeRobot has it. H.264 stays
// H.264 where OpenH264 can write it, and all else becomes AV1.
class VideoEncoder {
 public:
  // Packets come in the order shown, and their times count frames.
  using OnPacket = std::function<void(AVPacket& packet)>;

  VideoEncoder(const VideoTrack& track, const VideoFrame& first, double fps, VideoQuality quality);

  // With the track's rotation and pixel aspect ratio.
  [[nodiscard]] const AVCodecParameters& parameters() const { return *parameters_; }

  void add(const VideoFrame& frame, const OnPacket& on_packet);
  void finish(const OnPacket& on_packet);

 private:
  void require(int code) const;
  void drain(const OnPacket& on_packet);

  std::string name_;
  std::shared_ptr<AVCodecContext> codec_;
  std::shared_ptr<AVCodecParameters> parameters_;
  std::int64_t frames_ = 0;
};

// FFmpeg's name for how a frame's pixels are stored: "yuv420p".
std::string pixel_format_name(const VideoFrame& frame);

}  // namespace ommat
