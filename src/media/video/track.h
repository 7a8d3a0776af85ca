#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/bytes.h"
#include "base/image.h"
#include "base/notice.h"
#include "media/orientation.h"

struct AVCodecParameters;
struct AVStream;

namespace ommat {

struct FrameFormat;

inline constexpr int kMaxVideoSide = 16'384;
inline constexpr std::size_t kMaxVideoPixels = std::size_t{8192} * 4352;

// New parameter sets or a new palette, which the container gives beside a packet and which hold from there on.
struct CodecChange {
  std::size_t packet = 0;
  int kind = 0;  // an AVPacketSideDataType
  Bytes data;
};

// What is known of a file's video without decoding it.
struct VideoTrack {
  std::string name;        // of the file, for errors
  std::string_view codec;  // as FFmpeg names it: h264, hevc, av1
  Size size;               // upright, as the header gives it, or else the first keyframe
  Size shown_size;         // upright and with square pixels, of the largest keyframe that was looked at
  Size stored_bound;       // on each side of any frame as it is stored
  int bits_per_pixel = 0;  // the most of the keyframes that were looked at
  Orientation orientation = Orientation::upright;
  double pixel_aspect = 0;  // the container's, which overrides the frames' own; 0 if there is none
  double ticks_per_second = 1;
  double declared_fps = 0;  // 0 if there is none
  std::shared_ptr<const AVCodecParameters> parameters;
  std::vector<CodecChange> changes;
  // Whether each packet is one range of the file. If not, as in MPEG-TS, only a demuxer can put it together.
  bool is_addressable = true;
  Notices notices;  // what was assumed or left out
};

// From the container's header, whose size may be absent. Refuses a codec that is not supported.
VideoTrack track_of(const AVStream& stream, std::string_view name);

// Makes room in the track for frames of this format. Refuses those that are over the limits.
void add_format(VideoTrack& track, const FrameFormat& format);

// The upright size at which a frame has square pixels. A ratio that is not given is 0.
Size shown_size(Size stored, Orientation orientation, double container_aspect, double own_aspect);

}  // namespace ommat
