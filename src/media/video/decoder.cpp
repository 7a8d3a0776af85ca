#include "media/video/decoder.h"

#include <algorithm>
#include <optional>
#include <set>
#include <utility>
#include <vector>

#include "base/clock_time.h"
#include "base/hash.h"
#include "media/planes.h"
#include "media/video/ffmpeg.h"
#include "media/video/packet_reader.h"
#include "media/zero_fill.h"

namespace ommat {
namespace {

constexpr std::size_t kLargestBlock = 128;  // codecs round a frame's sides up to whole blocks
constexpr std::size_t kMaxPacketsAhead = 32;

bool can_share_decoder(const AVCodecParameters& one, const AVCodecParameters& other) {
  return has_same_coding(one, other) && one.format == other.format &&
         one.bits_per_coded_sample == other.bits_per_coded_sample;
}

std::size_t padded_pixels(Size size) {
  return round_up(static_cast<std::size_t>(size.width), kLargestBlock) *
         round_up(static_cast<std::size_t>(size.height), kLargestBlock);
}

// The decoders of MPEG-4 and its kin hold a scratch band to this limit too, however low the frames are.
std::size_t pixel_limit(const VideoTrack& track) {
  constexpr std::size_t kScratchRows = 280;
  const std::size_t scratch = (static_cast<std::size_t>(track.stored_bound.width) + 2 * kLargestBlock) * kScratchRows;
  return std::max(padded_pixels(track.stored_bound), scratch);
}

// HEVC and AV1 end a frame's data with a set bit, and their decoders make a picture of any zeros before it.
std::size_t suspicious_zeros(const AVCodecParameters& parameters, ByteView packet) {
  return parameters.codec_id == AV_CODEC_ID_AV1 || parameters.codec_id == AV_CODEC_ID_HEVC ? trailing_zeros(packet) : 0;
}

bool is_flawed(const AVFrame& frame) {
  return frame.decode_error_flags != 0 || (frame.flags & AV_FRAME_FLAG_CORRUPT) != 0;
}

Fingerprint fingerprint_of(const AVFrame& frame) {
  const auto format = static_cast<AVPixelFormat>(frame.format);
  const int size = std::max(av_image_get_buffer_size(format, frame.width, frame.height, 1), 0);
  Bytes pixels(static_cast<std::size_t>(size));
  av_image_copy_to_buffer(pixels.data(), size, frame.data, frame.linesize, format, frame.width, frame.height, 1);
  return Hasher().add(pixels).fingerprint();
}

// The most bytes that the header lets two pixels take: 3 for 8-bit 4:2:0, and 12 for 16-bit 4:4:4.
std::uint64_t bytes_of_two_pixels(const AVCodecParameters& parameters) {
  const ByteView setup = extradata_of(parameters);
  const auto of = [](bool is_420, bool is_8_bit) -> std::uint64_t { return (is_420 ? 3U : 6U) << (is_8_bit ? 0 : 1); };
  switch (parameters.codec_id) {
    case AV_CODEC_ID_H264:
      return setup.size() > 1 && setup[0] == 1
                 ? of(setup[1] <= AV_PROFILE_H264_HIGH_10 && setup[1] >= AV_PROFILE_H264_BASELINE,
                      setup[1] <= AV_PROFILE_H264_HIGH)
                 : 12;
    case AV_CODEC_ID_HEVC:
      return setup.size() > 17 && setup[0] == 1 ? of((setup[16] & 3) <= 1, (setup[17] & 7) == 0) : 12;
    case AV_CODEC_ID_AV1:
      return setup.size() > 2 && setup[0] == 0x81 ? of((setup[2] & 0x0C) == 0x0C, (setup[2] & 0x40) == 0) : 12;
    case AV_CODEC_ID_VP8:
      return 3;
    default:
      return 12;
  }
}

}  // namespace

class VideoDecoder::State {
 public:
  // What one call works on.
  struct Call {
    const VideoIndex& index;
    const ByteSource& source;
    const Deadline& deadline;
    std::vector<std::size_t> wanted;  // packets, in rising order
    std::int64_t last_ticks;          // of the last frame that is wanted
  };

  explicit State(Reading reading) : reading_(reading) {}

  void decode(const SharedIndex& index, const ByteSource& source, std::span<const std::int64_t> frames,
              const OnFrame& on_frame, const Deadline& deadline) {
    Call call{*index, source, deadline, {}, index->ticks(frames.back())};
    call.wanted.reserve(frames.size());
    for (const std::int64_t frame : frames) call.wanted.push_back(index->packet_of(frame));
    std::ranges::sort(call.wanted);
    open_codec_for(index);

    std::size_t run_end = 0;  // frames before this position need one unbroken run of packets
    std::size_t last = 0;     // the last packet of that run
    for (std::size_t position = 0; position < frames.size(); ++position) {
      if (position == run_end) {
        last = index->end_of(frames[position]);
        for (; run_end < frames.size() && index->start_of(frames[run_end]) <= last + 1; ++run_end) {
          last = std::max(last, index->end_of(frames[run_end]));
        }
      }
      reach(call, frames[position], last);
      on_frame(position, frame_);
    }
  }

  void reset_run() {
    run_.reset();
    reader_.reset();
  }
  [[nodiscard]] std::uint64_t packets_decoded() const { return packets_decoded_; }

 private:
  // The packets that the codec has had since it was last flushed.
  struct Run {
    std::size_t start = 0;  // the keyframe of the frame that is sought; the source may no longer have earlier packets
    std::size_t next = 0;
    std::int64_t reached = -1;  // the frame in frame_
    bool is_ended = false;
    bool is_interrupted = false;  // by try_packet(), after which it has to start again
  };

  void open_codec_for(const SharedIndex& index) {
    if (index_.lock() == index && codec_) return;
    index_ = index;
    reset_run();
    const VideoTrack& track = index->track();
    frame_.set_track(track);
    tolerated_.clear();
    // A file whose parameter sets change leaves its last ones behind in the codec.
    const bool is_reusable = codec_ && is_reusable_ && bound_ == track.stored_bound;
    is_reusable_ = track.changes.empty() && track.is_addressable;
    if (is_reusable && can_share_decoder(*parameters_, *track.parameters)) return;

    codec_.reset();
    parameters_ = track.parameters;
    bound_ = track.stored_bound;
    known_padding_ = 0;
    CodecContext codec = new_decoder(*parameters_);
    if (!codec) throw failure("{}: this FFmpeg has no decoder for {}; install a full build", track.name, track.codec);
    codec->max_pixels = static_cast<std::int64_t>(pixel_limit(track));
    codec->err_recognition = AV_EF_EXPLODE;
    if (const int code = avcodec_open2(codec.get(), nullptr, nullptr); code < 0) {
      throw bad_input("{}: the video's header is damaged, or declares smaller frames than it has ({}); export it again",
                      track.name, ffmpeg_reason(code));
    }
    codec_ = std::move(codec);
  }

  void reach(const Call& call, std::int64_t frame, std::size_t last) {
    const std::size_t start = call.index.start_of(frame);
    if (run_ && run_->reached == frame) return;
    const bool continues_run = run_ && !run_->is_interrupted && run_->reached < frame && run_->start <= start &&
                               start <= run_->next && (!run_->is_ended || call.index.end_of(frame) < run_->next);
    if (continues_run) {
      run_->start = start;
      if (advance(call, *run_, frame, last)) return;
    }

    do {
      flush(call);
      if (advance(call, run_.emplace(Run{start, start}), frame, last)) return;
    } while (run_->is_interrupted);
    throw damaged(call, call.index.packet_of(frame), "it gives no picture");
  }

  void flush(const Call& call) {
    avcodec_flush_buffers(codec_.get());
    // Where an H.264 stream does not declare this, the codec would drop frames while it finds out.
    if (codec_->codec_id == AV_CODEC_ID_H264) codec_->has_b_frames = call.index.reorder_depth();
  }

  // False if the codec ends without that frame.
  bool advance(const Call& call, Run& run, std::int64_t frame, std::size_t last) {
    const std::span<const VideoPacket> packets = call.index.packets();
    const std::size_t target = call.index.packet_of(frame);
    AVFrame& picture = frame_.raw();
    while (!run.is_interrupted) {
      call.deadline.check(call.index.track().name);
      const int code = avcodec_receive_frame(codec_.get(), &picture);
      if (code == AVERROR_EOF) return false;
      if (code == AVERROR(EAGAIN)) {
        if (run.is_ended) return false;
        const bool reads_ahead = reading_ == Reading::ahead && run.next < packets.size() &&
                                 call.index.is_within(run.next, call.source) && run.next <= target + kMaxPacketsAhead;
        if (run.next <= last || reads_ahead) {
          feed(call, run);
        } else {
          run.is_ended = true;
          avcodec_send_packet(codec_.get(), nullptr);
        }
        continue;
      }
      if (code < 0) throw damaged(call, target, ffmpeg_reason(code));

      const auto packet = static_cast<std::size_t>(picture.pts);
      if (packet >= packets.size() || needs_earlier_gop(call, run, packet)) continue;
      if (is_flawed(picture)) throw damaged(call, packet, "part of it is missing");
      if (picture.width > bound_.width || picture.height > bound_.height) throw too_large(call);
      if (picture.pict_type == AV_PICTURE_TYPE_B && codec_->codec_id == AV_CODEC_ID_WMV3 &&
          call.index.reorder_depth() == 0) {
        throw bad_input("{}: the video does not say when its B-frames are shown; convert it to H.264",
                        call.index.track().name);
      }
      if (packet != target) continue;
      run.reached = frame;
      return true;
    }
    return false;
  }

  void feed(const Call& call, Run& run) {
    const std::size_t place = run.next++;
    const VideoPacket& coded = call.index.packets()[place];
    if (coded.is_damaged && !needs_earlier_gop(call, run, place)) throw damaged(call, place, "part of it is missing");
    const AVPacket& packet = load(call, run, place);
    const std::size_t zeros = suspicious_zeros(*parameters_, data_of(packet));
    if (zeros > known_padding_ && !needs_earlier_gop(call, run, place)) return check_padding(call, run, place, zeros);

    // In HEVC a frame that is marked as no reference may still be one, for a higher temporal layer.
    const bool may_skip = codec_->codec_id == AV_CODEC_ID_H264 && coded.ticks < call.last_ticks &&
                          !std::ranges::binary_search(call.wanted, place);
    if (!coded.is_second_field) codec_->skip_frame = may_skip ? AVDISCARD_NONREF : AVDISCARD_DEFAULT;
    ++packets_decoded_;
    codec_->err_recognition = tolerated_.contains(place) ? 0 : AV_EF_EXPLODE;
    const int code = avcodec_send_packet(codec_.get(), &packet);
    if (code >= 0 || needs_earlier_gop(call, run, place) || tolerates_error(call, run, place)) return;
    // These are the codecs' ways to say that max_pixels was passed.
    const bool is_size = code == AVERROR(ERANGE) || code == AVERROR(EINVAL) || codec_->width > bound_.width ||
                         codec_->height > bound_.height;
    if (code == AVERROR(ENOMEM) && !is_size) throw std::bad_alloc();
    throw is_size ? too_large(call) : damaged(call, place, ffmpeg_reason(code));
  }

  AVPacket& load(const Call& call, const Run& run, std::size_t place) {
    AVPacket& packet = reader_.read(call.index, call.source, place, /*follows=*/place != run.start, call.deadline);
    packet.pts = static_cast<std::int64_t>(place);  // comes back with the frame
    return packet;
  }

  // Some encoders pad a frame with zeros. Those are padding if the picture is the same with other bytes in their place.
  void check_padding(const Call& call, Run& run, std::size_t place, std::size_t zeros) {
    const std::optional<Fingerprint> picture = try_packet(call, run, place);
    if (!picture || picture != try_packet(call, run, place, zeros)) {
      throw damaged(call, place, "its end is filled with zeros");
    }
    known_padding_ = zeros;
  }

  // In an open GOP, H.264 releases reference frames from before the keyframe. The codec calls it an error that it
  // never had those, though the picture is whole.
  bool tolerates_error(const Call& call, Run& run, std::size_t place) {
    if (codec_->codec_id != AV_CODEC_ID_H264 || !tolerated_.insert(place).second) return false;
    if (try_packet(call, run, place)) return true;
    tolerated_.erase(place);
    return false;
  }

  // Decodes the run again as far as this packet, whose last bytes may be replaced. Gives its picture, if that is whole.
  std::optional<Fingerprint> try_packet(const Call& call, Run& run, std::size_t place, std::size_t replaced = 0) {
    constexpr std::uint8_t kOtherByte = 0x55;
    const std::span<const VideoPacket> packets = call.index.packets();
    const std::size_t frame = packets[place].is_second_field ? place - 1 : place;
    const std::size_t end = frame + (frame + 1 < packets.size() && packets[frame + 1].is_second_field ? 2 : 1);
    run.is_interrupted = true;
    flush(call);
    codec_->skip_frame = AVDISCARD_DEFAULT;
    std::optional<Fingerprint> fingerprint;
    for (std::size_t next = run.start; next <= end; ++next) {
      call.deadline.check(call.index.track().name);
      AVPacket* packet = next < end ? &load(call, run, next) : nullptr;
      if (next == place) std::fill_n(packet->data + packet->size - replaced, replaced, kOtherByte);
      codec_->err_recognition = tolerated_.contains(next) ? 0 : AV_EF_EXPLODE;
      avcodec_send_packet(codec_.get(), packet);
      for (AVFrame& picture = frame_.raw(); avcodec_receive_frame(codec_.get(), &picture) >= 0;) {
        if (std::cmp_equal(picture.pts, frame) && !is_flawed(picture)) fingerprint = fingerprint_of(picture);
      }
    }
    return fingerprint;
  }

  // Such a frame cannot be decoded in this run, and none that is wanted needs it.
  static bool needs_earlier_gop(const Call& call, const Run& run, std::size_t packet) {
    return call.index.packets()[packet].ticks < call.index.packets()[run.start].ticks;
  }

  static Error damaged(const Call& call, std::size_t packet, std::string_view cause) {
    const VideoTrack& track = call.index.track();
    const double seconds = static_cast<double>(call.index.packets()[packet].ticks) / track.ticks_per_second;
    const double elapsed = std::max(seconds - call.index.time(0), 0.0);
    return bad_input("{}: the video's frame at {} ({:.3f} s) is damaged ({}); get a new copy, or export it again",
                     track.name, format_clock(elapsed), elapsed, cause);
  }

  [[nodiscard]] Error too_large(const Call& call) const {
    return bad_input("{}: the video has frames larger than the {}x{} that its header declares; export it again",
                     call.index.track().name, bound_.width, bound_.height);
  }

  Reading reading_;
  std::weak_ptr<const VideoIndex> index_;
  std::shared_ptr<const AVCodecParameters> parameters_;
  Size bound_;
  bool is_reusable_ = false;
  std::size_t known_padding_ = 0;    // the most zeros at a packet's end that proved harmless
  std::set<std::size_t> tolerated_;  // packets whose errors proved harmless
  CodecContext codec_;
  PacketReader reader_;
  VideoFrame frame_;
  std::optional<Run> run_;
  std::uint64_t packets_decoded_ = 0;
};

VideoDecoder::VideoDecoder(Reading reading) : state_(std::make_unique<State>(reading)) {}
VideoDecoder::~VideoDecoder() = default;
VideoDecoder::VideoDecoder(VideoDecoder&&) noexcept = default;
VideoDecoder& VideoDecoder::operator=(VideoDecoder&&) noexcept = default;

void VideoDecoder::decode(const SharedIndex& index, const ByteSource& source, std::span<const std::int64_t> frames,
                          const OnFrame& on_frame, const Deadline& deadline) {
  if (frames.empty()) return;
  try {
    state_->decode(index, source, frames, on_frame, deadline);
  } catch (...) {
    state_->reset_run();
    throw;
  }
}

std::uint64_t VideoDecoder::packets_decoded() const { return state_->packets_decoded(); }

std::uint64_t decoder_and_image_bytes(const VideoTrack& track) {
  constexpr std::uint64_t kTables = 8 * kMiB;
  // The reference frames that a codec allows, and those being decoded. Each has its motion vectors beside it.
  const bool has_sixteen = track.codec == "h264" || track.codec == "hevc";
  const std::uint64_t frames = has_sixteen ? 20 : track.codec == "av1" || track.codec == "vp9" ? 12 : 5;
  const std::uint64_t two_pixels = track.bits_per_pixel > 0
                                       ? divide_up(static_cast<std::size_t>(track.bits_per_pixel), 4)
                                       : bytes_of_two_pixels(*track.parameters);
  // A frame is copied once as it becomes an upright Image: in 16 bits, if it is HDR.
  const std::uint64_t image = 9 * pixels_in(track.shown_size);
  return kTables + frames * padded_pixels(track.stored_bound) * (two_pixels + 2) / 2 + image;
}

}  // namespace ommat
