#include "media/video/encoder.h"

#include <algorithm>

#include "base/error.h"
#include "media/video/ffmpeg.h"
#include "media/video/frame.h"
#include "media/video/index.h"

namespace ommat {
namespace {

constexpr int kH264Quantiser = 18;
constexpr int kSmallestH264Side = 16;

// The formats with a J differ only in their range, which a frame also states.
AVPixelFormat encodable_format(const AVFrame& frame) {
  if (frame.format == AV_PIX_FMT_YUVJ420P) return AV_PIX_FMT_YUV420P;
  if (frame.format == AV_PIX_FMT_YUVJ422P) return AV_PIX_FMT_YUV422P;
  return frame.format == AV_PIX_FMT_YUVJ444P ? AV_PIX_FMT_YUV444P : static_cast<AVPixelFormat>(frame.format);
}

bool suits_openh264(const AVFrame& frame) {
  return encodable_format(frame) == AV_PIX_FMT_YUV420P && frame.width % 2 == 0 && frame.height % 2 == 0 &&
         std::min(frame.width, frame.height) >= kSmallestH264Side;
}

void copy_display_matrix(const AVCodecParameters& from, AVCodecParameters& to) {
  constexpr AVPacketSideDataType kType = AV_PKT_DATA_DISPLAYMATRIX;
  const ByteView matrix = side_data_of(from, kType);
  if (matrix.empty()) return;
  const AVPacketSideData* copy =
      av_packet_side_data_new(&to.coded_side_data, &to.nb_coded_side_data, kType, matrix.size(), 0);
  std::ranges::copy(matrix, allocated(copy)->data);
}

}  // namespace

VideoEncoder::VideoEncoder(const VideoTrack& track, const VideoFrame& first, double fps, VideoQuality quality)
    : name_(track.name), parameters_(allocated(avcodec_parameters_alloc()), Releaser<avcodec_parameters_free>()) {
  const AVFrame& frame = first.raw();
  const bool is_h264 = track.codec == "h264" && quality == VideoQuality::high && suits_openh264(frame);
  const char* library = is_h264 ? "libopenh264" : "libaom-av1";
  const AVCodec* kind = avcodec_find_encoder_by_name(library);
  if (kind == nullptr) {
    throw failure("{}: must be encoded again, and this FFmpeg lacks {}; install a full build", name_, library);
  }
  codec_.reset(allocated(avcodec_alloc_context3(kind)), Releaser<avcodec_free_context>());
  AVCodecContext& codec = *codec_;
  mute(codec);
  codec.width = frame.width;
  codec.height = frame.height;
  codec.pix_fmt = encodable_format(frame);
  codec.color_range = frame.color_range;
  codec.colorspace = frame.colorspace;
  codec.color_primaries = frame.color_primaries;
  codec.color_trc = frame.color_trc;
  codec.chroma_sample_location = frame.chroma_location;
  codec.sample_aspect_ratio = frame.sample_aspect_ratio;
  codec.framerate = frame_rate_of(fps);
  codec.time_base = av_inv_q(codec.framerate);
  codec.gop_size = 2;
  codec.thread_count = 1;
  codec.flags |= AV_CODEC_FLAG_GLOBAL_HEADER;
  if (is_h264) codec.qmin = codec.qmax = kH264Quantiser;

  const char* settings = is_h264                         ? "profile=high coder=cabac"
                         : quality == VideoQuality::high ? "usage=realtime cpu-used=8 lag-in-frames=0 crf=12"
                                                         : "cpu-used=6 lag-in-frames=0 crf=0";
  require(av_set_options_string(codec.priv_data, settings, "=", " "));
  require(avcodec_open2(&codec, kind, nullptr));
  require(avcodec_parameters_from_context(parameters_.get(), &codec));
  copy_display_matrix(*track.parameters, *parameters_);
}

void VideoEncoder::add(const VideoFrame& frame, const OnPacket& on_packet) {
  const Owned<AVFrame, av_frame_free> copy(allocated(av_frame_clone(&frame.raw())));
  copy->format = encodable_format(*copy);
  if (copy->width != codec_->width || copy->height != codec_->height || copy->format != codec_->pix_fmt) {
    throw bad_input("{}: must be encoded again, and its frames change their size or format; leave it out", name_);
  }
  copy->pts = frames_++;
  copy->duration = 1;
  copy->pict_type = AV_PICTURE_TYPE_NONE;
  require(avcodec_send_frame(codec_.get(), copy.get()));
  drain(on_packet);
}

void VideoEncoder::finish(const OnPacket& on_packet) {
  require(avcodec_send_frame(codec_.get(), nullptr));
  drain(on_packet);
}

void VideoEncoder::drain(const OnPacket& on_packet) {
  const Packet packet = new_packet();
  while (true) {
    const int code = avcodec_receive_packet(codec_.get(), packet.get());
    if (code == AVERROR(EAGAIN) || code == AVERROR_EOF) return;
    require(code);
    on_packet(*packet);
  }
}

void VideoEncoder::require(int code) const {
  if (code == AVERROR(ENOMEM)) throw std::bad_alloc();
  if (code >= 0) return;
  throw bad_input("{}: its {}x{} frames in {} cannot be encoded again ({}); convert the video to H.264", name_,
                  codec_->width, codec_->height, av_get_pix_fmt_name(codec_->pix_fmt), ffmpeg_reason(code));
}

std::string pixel_format_name(const VideoFrame& frame) {
  return av_get_pix_fmt_name(static_cast<AVPixelFormat>(frame.raw().format));
}

}  // namespace ommat
