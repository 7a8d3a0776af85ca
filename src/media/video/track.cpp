#include "media/video/track.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>

#include "base/error.h"
#include "media/planes.h"
#include "media/video/bitstream.h"
#include "media/video/ffmpeg.h"

namespace ommat {
namespace {

constexpr std::array kVideoCodecs{
    AV_CODEC_ID_H264,    AV_CODEC_ID_HEVC,       AV_CODEC_ID_VP8,        AV_CODEC_ID_VP9,       AV_CODEC_ID_AV1,
    AV_CODEC_ID_MPEG4,   AV_CODEC_ID_MPEG1VIDEO, AV_CODEC_ID_MPEG2VIDEO, AV_CODEC_ID_MSMPEG4V2, AV_CODEC_ID_MSMPEG4V3,
    AV_CODEC_ID_H263,    AV_CODEC_ID_FLV1,       AV_CODEC_ID_VP6F,       AV_CODEC_ID_THEORA,    AV_CODEC_ID_WMV1,
    AV_CODEC_ID_WMV2,    AV_CODEC_ID_WMV3,       AV_CODEC_ID_VC1,        AV_CODEC_ID_MJPEG,     AV_CODEC_ID_PRORES,
    AV_CODEC_ID_DNXHD,   AV_CODEC_ID_DVVIDEO,    AV_CODEC_ID_FFV1,       AV_CODEC_ID_HUFFYUV,   AV_CODEC_ID_FFVHUFF,
    AV_CODEC_ID_UTVIDEO, AV_CODEC_ID_PNG,        AV_CODEC_ID_RAWVIDEO};

// To the nearest quarter turn.
Orientation display_orientation(const AVCodecParameters& parameters) {
  const ByteView data = side_data_of(parameters, AV_PKT_DATA_DISPLAYMATRIX);
  std::array<std::int32_t, 9> matrix{};
  if (data.size() < sizeof matrix) return Orientation::upright;
  std::memcpy(matrix.data(), data.data(), sizeof matrix);

  // A stored (x, y) is shown at (ax + cy, bx + dy).
  const std::int64_t a = matrix[0], b = matrix[1], c = matrix[3], d = matrix[4];
  using enum Orientation;
  if (std::abs(a) >= std::abs(b))
    return a >= 0 ? (d >= 0 ? upright : flip_top_bottom) : (d >= 0 ? flip_left_right : turn_half);
  return b > 0 ? (c > 0 ? transpose : turn_clockwise) : (c > 0 ? turn_anticlockwise : transverse);
}

void check_video_size(Size size, std::string_view name) {
  if (std::max(size.width, size.height) <= kMaxVideoSide && pixels_in(size) <= kMaxVideoPixels) return;
  throw bad_input("{}: frames of {}x{} are over the limit of {} pixels a side and {} in all; scale the video down",
                  name, size.width, size.height, kMaxVideoSide, kMaxVideoPixels);
}

// Most Dolby Vision is HDR10 or HLG with extras. Profile 5 has colours of its own, and would come out green and purple.
bool needs_dolby_vision(const AVCodecParameters& parameters) {
  const ByteView data = side_data_of(parameters, AV_PKT_DATA_DOVI_CONF);
  AVDOVIDecoderConfigurationRecord record{};
  if (data.empty()) return false;
  std::memcpy(&record, data.data(), std::min(data.size(), sizeof record));
  return record.dv_profile == 5 || (record.dv_profile == 10 && record.dv_bl_signal_compatibility_id == 0);
}

}  // namespace

VideoTrack track_of(const AVStream& stream, std::string_view name) {
  AVCodecParameters& declared = *stream.codecpar;
  const std::string_view codec = avcodec_get_name(declared.codec_id);
  if (std::ranges::count(kVideoCodecs, declared.codec_id) == 0) {
    throw bad_input("{}: video coded as '{}' is not supported; convert it to H.264, HEVC, VP9 or AV1", name,
                    declared.codec_id == AV_CODEC_ID_NONE ? "unknown" : codec);
  }
  if (needs_dolby_vision(declared)) {
    throw bad_input("{}: the video's colours can be shown only by a Dolby Vision player; export it as HDR10 or SDR",
                    name);
  }
  if (stream.time_base.num < 1 || stream.time_base.den < 1) {
    throw bad_input("{}: the video's header gives no clock; export it again", name);
  }
  if (declared.codec_id == AV_CODEC_ID_MPEG4 && declared.width == 0 && declared.extradata_size > 0) {
    read_size_from_extradata(declared);
  }
  VideoTrack track{.name = std::string(name),
                   .codec = codec,
                   .orientation = display_orientation(declared),
                   .pixel_aspect = ratio_or_zero(stream.sample_aspect_ratio),
                   .ticks_per_second = av_q2d(av_inv_q(stream.time_base)),
                   .declared_fps = ratio_or_zero(stream.avg_frame_rate)};
  if (declared.width > 0 && declared.height > 0) add_format(track, {.size = {declared.width, declared.height}});
  return track;
}

void add_format(VideoTrack& track, const FrameFormat& format) {
  check_video_size(format.size, track.name);
  const Size shown = shown_size(format.size, track.orientation, track.pixel_aspect, format.pixel_aspect);
  check_video_size(shown, track.name);
  if (track.size == Size{}) track.size = upright_size(format.size, track.orientation);
  // A keyframe knows better than the header, which has no bits_per_pixel.
  if (track.bits_per_pixel == 0 || pixels_in(shown) > pixels_in(track.shown_size)) track.shown_size = shown;
  track.stored_bound = {std::max(track.stored_bound.width, format.size.width),
                        std::max(track.stored_bound.height, format.size.height)};
  track.bits_per_pixel = std::max(track.bits_per_pixel, format.bits_per_pixel);
}

Size shown_size(Size stored, Orientation orientation, double container_aspect, double own_aspect) {
  constexpr double kMinStretch = 1.01;  // resizing to even sides leaves ratios such as 1280:1281
  constexpr double kMaxStretch = 8;
  const double aspect = container_aspect > 0 ? container_aspect : (own_aspect > 0 ? own_aspect : 1);
  if (const double stretch = std::max(aspect, 1 / aspect); stretch >= kMinStretch && stretch <= kMaxStretch) {
    stored.width = std::max(1, static_cast<int>(std::lround(stored.width * aspect)));
  }
  return upright_size(stored, orientation);
}

}  // namespace ommat
