#include "media/video/mp4_writer.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "base/byte_order.h"
#include "base/descriptor.h"
#include "media/video/decoder.h"
#include "media/video/ffmpeg.h"
#include "media/video/packet_reader.h"

namespace ommat {
namespace {

constexpr int kMinTicksPerSecond = 10'000;  // below which FFmpeg would choose another clock

bool can_share_track(const AVCodecParameters& one, const AVCodecParameters& other) {
  return has_same_coding(one, other) && one.sample_aspect_ratio.num == other.sample_aspect_ratio.num &&
         one.sample_aspect_ratio.den == other.sample_aspect_ratio.den &&
         std::ranges::equal(side_data_of(one, AV_PKT_DATA_DISPLAYMATRIX),
                            side_data_of(other, AV_PKT_DATA_DISPLAYMATRIX));
}

// H.264 and HEVC also have keyframes that go on counting from the frames before them, and so cannot follow others.
bool resets_decoder(const AVCodecParameters& parameters, ByteView packet) {
  const bool is_h264 = parameters.codec_id == AV_CODEC_ID_H264;
  if (!is_h264 && parameters.codec_id != AV_CODEC_ID_HEVC) return true;
  const int length_at = is_h264 ? 4 : 21;
  if (parameters.extradata_size <= length_at || parameters.extradata[0] != 1) return false;
  const std::size_t length_bytes = (parameters.extradata[length_at] & 3U) + 1;
  while (packet.size() > length_bytes) {
    const int type = is_h264 ? packet[length_bytes] & 0x1F : packet[length_bytes] >> 1 & 0x3F;
    if (is_h264 ? type == 5 : type == 19 || type == 20) return true;  // an IDR picture
    packet = packet.subspan(std::min(length_bytes + big_endian(packet.first(length_bytes)), packet.size()));
  }
  return false;
}

std::pair<std::size_t, std::size_t> packet_bounds(const VideoIndex& index, std::int64_t first, std::int64_t end) {
  std::pair bounds(index.packet_of(first), index.packet_of(first));
  for (std::int64_t frame = first; frame < end; ++frame) {
    bounds = {std::min(bounds.first, index.packet_of(frame)), std::max(bounds.second, index.packet_of(frame))};
  }
  return bounds;
}

void close_output(AVFormatContext* format) {
  avio_closep(&format->pb);
  avformat_free_context(format);
}

}  // namespace

bool is_keyframe(const VideoIndex& index, std::int64_t frame) { return index.packets()[index.packet_of(frame)].is_key; }

bool is_separable(const VideoIndex& index, std::int64_t first, std::int64_t end) {
  if (!index.track().is_addressable || !index.track().changes.empty()) return false;
  const AVOutputFormat* mp4 = av_guess_format("mp4", nullptr, nullptr);
  if (avformat_query_codec(mp4, index.track().parameters->codec_id, FF_COMPLIANCE_NORMAL) != 1) return false;
  const auto [least, most] = packet_bounds(index, first, end);
  return std::cmp_equal(most - least + 1, end - first);
}

std::string Mp4Writer::codec() const { return avcodec_get_name(format_->streams[0]->codecpar->codec_id); }

bool Mp4Writer::leads_up_to(const VideoIndex& index, std::int64_t frame) const {
  // A hidden packet may lie between two frames.
  return copied_from_ == index.track().name && next_frame_ == frame && index.packets()[next_packet_].is_shown;
}

bool Mp4Writer::can_copy_from(const VideoIndex& index, const ByteSource& source, std::int64_t keyframe) const {
  if (!format_) return true;
  const AVCodecParameters& coding = *index.track().parameters;
  const VideoPacket& packet = index.packets()[index.packet_of(keyframe)];
  return !is_encoded_ && can_share_track(*source_coding_, coding) && index.reorder_depth() <= reorder_depth_ &&
         resets_decoder(coding, source.read({packet.offset, packet.size}));
}

bool Mp4Writer::can_encode(const VideoTrack& track) const {
  return !format_ || (is_encoded_ && can_share_track(*source_coding_, *track.parameters));
}

void Mp4Writer::copy(const VideoIndex& index, const ByteSource& source, std::int64_t first, std::int64_t end,
                     const std::stop_token& stop) {
  if (!format_) {
    source_coding_ = index.track().parameters;
    start(*source_coding_, index.reorder_depth());
  }
  const std::size_t least = packet_bounds(index, first, end).first;
  std::vector<std::int64_t> shown_as(static_cast<std::size_t>(end - first));  // in the order of decoding
  for (std::int64_t frame = first; frame < end; ++frame) {
    shown_as[index.packet_of(frame) - least] = frames_ + frame - first;
  }
  PacketReader reader;
  for (std::size_t i = 0; i < shown_as.size(); ++i) {
    if (stop.stop_requested()) throw cancelled();
    write(reader.read(index, source, least + i, /*follows=*/true, {stop}), shown_as[i]);
  }
  copied_from_ = index.track().name;
  next_frame_ = end;
  next_packet_ = least + shown_as.size();
}

void Mp4Writer::encode(const SharedIndex& index, const ByteSource& source, std::span<const std::int64_t> frames,
                       VideoQuality quality, const std::stop_token& stop) {
  const std::int64_t end = frames_ + std::ssize(frames);
  const auto append = [this](AVPacket& packet) { write(packet, frames_); };
  std::optional<VideoEncoder> encoder;
  const auto add = [&](std::size_t, const VideoFrame& frame) {
    if (!encoder) encoder.emplace(index->track(), frame, fps_, quality);
    if (!format_) start(encoder->parameters(), /*reorder_depth=*/0);
    encoder->add(frame, append);
  };
  VideoDecoder().decode(index, source, frames, add, {stop});
  encoder->finish(append);
  if (frames_ != end) throw failure("{}: FFmpeg's encoder dropped frames; install another build", file_.string());
  source_coding_ = index->track().parameters;
  is_encoded_ = true;
}

void Mp4Writer::finish() {
  require(av_write_trailer(format_.get()));
  require(avio_closep(&format_->pb));
}

void Mp4Writer::start(const AVCodecParameters& parameters, int reorder_depth) {
  const std::string url = "file:" + file_.string();
  AVFormatContext* format = nullptr;
  require(avformat_alloc_output_context2(&format, nullptr, "mp4", url.c_str()));
  format_.reset(format, close_output);
  mute(*format);
  reorder_depth_ = reorder_depth;

  AVStream& stream = *allocated(avformat_new_stream(format, nullptr));
  require(avcodec_parameters_copy(stream.codecpar, &parameters));
  if (av_codec_get_id(format->oformat->codec_tag, parameters.codec_tag) != parameters.codec_id) {
    stream.codecpar->codec_tag = 0;
  }
  stream.sample_aspect_ratio = parameters.sample_aspect_ratio;
  stream.avg_frame_rate = frame_rate_of(fps_);
  const int scale = 1 + kMinTicksPerSecond / stream.avg_frame_rate.num;
  stream.time_base = {1, stream.avg_frame_rate.num * scale};
  frame_ticks_ = std::int64_t{stream.avg_frame_rate.den} * scale;

  require(av_opt_set(format->priv_data, "movflags", "faststart", 0));
  // Readers find a frame by the average rate, which a duration in whole milliseconds would bend.
  require(av_opt_set_int(format->priv_data, "movie_timescale", stream.time_base.den, 0));
  require(avio_open(&format->pb, url.c_str(), AVIO_FLAG_WRITE));
  require(avformat_write_header(format, nullptr));
}

void Mp4Writer::write(AVPacket& packet, std::int64_t shown_as) {
  packet.pts = shown_as * frame_ticks_;
  packet.dts = (frames_++ - reorder_depth_) * frame_ticks_;
  packet.duration = frame_ticks_;
  bytes_ += static_cast<std::uint64_t>(packet.size);
  require(av_write_frame(format_.get(), &packet));
}

void Mp4Writer::require(int code) const {
  if (code == AVERROR(ENOMEM)) throw std::bad_alloc();
  if (code < 0) throw write_error(file_, AVUNERROR(code));
}

}  // namespace ommat
