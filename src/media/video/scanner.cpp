#include "media/video/scanner.h"

extern "C" {
#include <libavcodec/avcodec.h>
#include <libavformat/avformat.h>
}

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <utility>

#include "base/byte_reading.h"
#include "media/memory.h"

namespace ommat {
namespace {

constexpr std::uint64_t kLongMatroskaBytes = 16 * kMiB;
constexpr int kMostReordered = 16;                         // frames, in H.264 and HEVC
constexpr std::int64_t kMaxTicks = std::int64_t{1} << 60;  // so that sums and differences cannot overflow

constexpr std::array kVideoCodecs{AV_CODEC_ID_H264, AV_CODEC_ID_HEVC,  AV_CODEC_ID_VP8,  AV_CODEC_ID_VP9,
                                  AV_CODEC_ID_AV1,  AV_CODEC_ID_MPEG4, AV_CODEC_ID_MJPEG};

AVStream& video_stream_of(const Demuxer& demuxer, std::string_view name) {
  AVStream* stream = demuxer.video();
  if (stream != nullptr) return *stream;
  if (demuxer.audio() != nullptr) throw bad_input("{}: this file has sound and no video; give it as audio", name);
  throw bad_input("{}: this file has no video; it may be cut short, so get a new copy", name);
}

// To the nearest quarter turn.
Orientation display_orientation(const AVCodecParameters& parameters) {
  const AVPacketSideData* data =
      av_packet_side_data_get(parameters.coded_side_data, parameters.nb_coded_side_data, AV_PKT_DATA_DISPLAYMATRIX);
  std::array<std::int32_t, 9> matrix{};
  if (data == nullptr || data->size < sizeof matrix) return Orientation::upright;
  std::memcpy(matrix.data(), data->data, sizeof matrix);

  // A stored (x, y) is shown at (ax + cy, bx + dy).
  const std::int64_t a = matrix[0], b = matrix[1], c = matrix[3], d = matrix[4];
  using enum Orientation;
  if (std::abs(a) >= std::abs(b))
    return a >= 0 ? (d >= 0 ? upright : flip_top_bottom) : (d >= 0 ? flip_left_right : turn_half);
  return b > 0 ? (c > 0 ? transpose : turn_clockwise) : (c > 0 ? turn_anticlockwise : transverse);
}

// FFmpeg distrusts the size that an MP4 gives for MPEG-4 part 2, and leaves it to the codec's own header.
void read_size_from_extradata(AVCodecParameters& declared) {
  const Owned<AVCodecParserContext, av_parser_close> parser(allocated(av_parser_init(declared.codec_id)));
  const Owned<AVCodecContext, avcodec_free_context> codec(allocated(avcodec_alloc_context3(nullptr)));
  codec->codec_id = declared.codec_id;
  parser->flags |= PARSER_FLAG_COMPLETE_FRAMES;
  std::uint8_t* frame = nullptr;
  int size = 0;
  av_parser_parse2(parser.get(), codec.get(), &frame, &size, declared.extradata, declared.extradata_size, 0, 0, 0);
  declared.width = codec->width;
  declared.height = codec->height;
}

VideoTrack track_of(const AVStream& stream, std::string_view name) {
  AVCodecParameters& declared = *stream.codecpar;
  if (declared.codec_id == AV_CODEC_ID_MPEG4 && declared.width == 0 && declared.extradata_size > 0)
    read_size_from_extradata(declared);
  const std::string_view codec = avcodec_get_name(declared.codec_id);
  if (std::ranges::count(kVideoCodecs, declared.codec_id) == 0) {
    throw bad_input("{}: video coded as '{}' is not supported; convert it to H.264, HEVC, VP9 or AV1", name,
                    declared.codec_id == AV_CODEC_ID_NONE ? "unknown" : codec);
  }
  const Size stored{declared.width, declared.height};
  if (stored.width < 1 || stored.height < 1 || stream.time_base.num < 1 || stream.time_base.den < 1) {
    throw bad_input("{}: the video's header gives no frame size or no clock; export it again", name);
  }
  if (std::max(stored.width, stored.height) > kMaxVideoSide ||
      std::int64_t{stored.width} * stored.height > kMaxVideoPixels) {
    throw bad_input("{}: frames of {}x{} are over the limit of {} pixels a side and {} in all; scale the video down",
                    name, stored.width, stored.height, kMaxVideoSide, kMaxVideoPixels);
  }
  const std::shared_ptr<AVCodecParameters> copy(allocated(avcodec_parameters_alloc()),
                                                Releaser<avcodec_parameters_free>());
  if (avcodec_parameters_copy(copy.get(), &declared) < 0) throw std::bad_alloc();
  const Orientation orientation = display_orientation(declared);
  const AVRational rate = stream.avg_frame_rate;
  return {.name = std::string(name),
          .codec = codec,
          .size = upright_size(stored, orientation),
          .orientation = orientation,
          .ticks_per_second = av_q2d(av_inv_q(stream.time_base)),
          .declared_fps = rate.num > 0 && rate.den > 0 ? av_q2d(rate) : 0,
          .parameters = copy};
}

// Takes a Matroska element's id and size. The size is absent if it is unknown, as in a live recording.
std::optional<std::uint64_t> take_element_header(ByteView& rest) {
  constexpr std::size_t kIdBytes = 4;
  if (rest.size() < kIdBytes + 8 || rest[kIdBytes] == 0) return std::nullopt;
  const auto length = static_cast<std::size_t>(std::countl_zero(rest[kIdBytes])) + 1;
  std::uint64_t size = 0;
  for (const std::uint8_t byte : rest.subspan(kIdBytes, length)) size = size << 8 | byte;
  rest = rest.subspan(kIdBytes + length);
  const std::uint64_t all_ones = (std::uint64_t{1} << (7 * length)) - 1;
  return (size & all_ones) == all_ones ? std::nullopt : std::optional(size & all_ones);
}

// FFmpeg would take a Matroska file that is cut short for a shorter video.
void check_matroska_is_whole(const ByteSource& source, std::string_view name) {
  const Bytes head = head_of(source, 256);
  ByteView rest = head;
  const std::optional<std::uint64_t> header = take_element_header(rest);
  if (!header || *header > rest.size()) return;
  rest = rest.subspan(*header);
  const std::optional<std::uint64_t> segment = take_element_header(rest);
  if (segment && head.size() - rest.size() + *segment > source.size()) throw truncated_video(name, source);
}

}  // namespace

VideoScanner::VideoScanner(const ByteSource& source, std::string_view name, const Deadline& deadline)
    : source_(source),
      demuxer_(source, name, deadline),
      stream_(video_stream_of(demuxer_, name)),
      track_(track_of(stream_, name)) {
  if (!demuxer_.is_mp4()) check_matroska_is_whole(source, name);
}

bool VideoScanner::prefers_seeking() const {
  return !demuxer_.is_mp4() && source_.size() > kLongMatroskaBytes && demuxer_.format().duration > 0;
}

std::int64_t VideoScanner::declared_end() const {
  const std::int64_t ticks = av_rescale_q(demuxer_.format().duration, {1, AV_TIME_BASE}, stream_.time_base);
  return std::clamp<std::int64_t>(ticks, 0, kMaxTicks);
}

void VideoScanner::seek(std::int64_t ticks) { demuxer_.seek(stream_, ticks); }

bool VideoScanner::share_keyframe(std::int64_t ticks, std::int64_t other) const {
  return av_index_search_timestamp(&stream_, ticks, AVSEEK_FLAG_BACKWARD) ==
         av_index_search_timestamp(&stream_, other, AVSEEK_FLAG_BACKWARD);
}

SharedIndex VideoScanner::scan(std::optional<std::int64_t> until) {
  std::vector<VideoPacket> packets;
  std::int64_t latest = -kMaxTicks;
  std::int64_t last_ticks = 0;
  for (int beyond = 0; beyond <= kMostReordered;) {
    const AVPacket* packet = demuxer_.next_header(stream_);
    if (packet == nullptr) break;
    if (packet->size == 0) continue;
    const std::int64_t ticks = packet->pts != AV_NOPTS_VALUE ? packet->pts : packet->dts;
    if (ticks < -kMaxTicks || ticks > kMaxTicks || packet->pos < 0) {
      throw bad_input("{}: a frame of the video has no time or no place; export it again", track_.name);
    }
    if (std::cmp_greater(packet->size, kMaxPacketBytes) || std::ssize(packets) == kMaxVideoLength) {
      throw bad_input("{}: the video is over the limit of {} frames, or of {} a frame; cut it up or scale it down",
                      track_.name, kMaxVideoLength, format_size(kMaxPacketBytes));
    }
    packets.push_back({.ticks = ticks,
                       .offset = data_offset(*packet),
                       .size = static_cast<std::uint32_t>(packet->size),
                       .is_key = (packet->flags & AV_PKT_FLAG_KEY) != 0,
                       .is_shown = (packet->flags & AV_PKT_FLAG_DISCARD) == 0});
    if (packets.back().is_shown && ticks >= latest) {
      latest = ticks;
      last_ticks = std::clamp<std::int64_t>(packet->duration, 0, kMaxTicks);
    }
    if (until && ticks > *until) ++beyond;
  }
  return std::make_shared<const VideoIndex>(track_, std::move(packets), last_ticks);
}

std::uint64_t VideoScanner::data_offset(const AVPacket& packet) {
  const auto place = static_cast<std::uint64_t>(packet.pos);
  if (demuxer_.is_mp4()) return place;
  if (!block_header_) {
    // The track's number, which says its own length; then two bytes of time and one of flags.
    const std::uint64_t header = static_cast<std::uint64_t>(std::countl_zero(source_.read({place, 1}).front())) + 4;
    const ByteView start(packet.data, static_cast<std::size_t>(std::min(packet.size, 64)));
    if (place + header + start.size() > source_.size() ||
        !std::ranges::equal(start, source_.read({place + header, start.size()}))) {
      throw bad_input("{}: its container packs the frames in a way that is not supported; copy it into an MP4",
                      track_.name);
    }
    block_header_ = header;
  }
  return place + *block_header_;
}

SharedIndex index_video(const ByteSource& source, std::string_view name, const Deadline& deadline) {
  return VideoScanner(source, name, deadline).scan();
}

}  // namespace ommat
