#include "media/video/decoder.h"

extern "C" {
#include <libavcodec/avcodec.h>
}

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "media/memory.h"
#include "media/video/demuxer.h"

namespace ommat {
namespace {

constexpr std::size_t kLargestBlock = 128;  // codecs round a frame's sides up to whole blocks
constexpr std::size_t kMostPacketsAhead = 32;

ByteView extradata_of(const AVCodecParameters& parameters) {
  return {parameters.extradata, static_cast<std::size_t>(parameters.extradata_size)};
}

bool are_coded_alike(const AVCodecParameters& one, const AVCodecParameters& other) {
  return one.codec_id == other.codec_id && one.codec_tag == other.codec_tag && one.width == other.width &&
         one.height == other.height && one.color_range == other.color_range && one.color_space == other.color_space &&
         std::ranges::equal(extradata_of(one), extradata_of(other));
}

std::size_t padded_pixels(const AVCodecParameters& parameters) {
  return round_up(static_cast<std::size_t>(parameters.width), kLargestBlock) *
         round_up(static_cast<std::size_t>(parameters.height), kLargestBlock);
}

// The MPEG-4 decoder holds a scratch band to this limit too, however low the frames are.
std::size_t pixel_limit(const AVCodecParameters& parameters) {
  constexpr std::size_t kScratchRows = 280;
  const std::size_t scratch = (static_cast<std::size_t>(parameters.width) + 2 * kLargestBlock) * kScratchRows;
  return std::max(padded_pixels(parameters), parameters.codec_id == AV_CODEC_ID_MPEG4 ? scratch : 0);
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
        last = index->packet_of(frames[position]);
        for (; run_end < frames.size() && index->start_of(frames[run_end]) <= last + 1; ++run_end) {
          last = std::max(last, index->packet_of(frames[run_end]));
        }
      }
      reach(call, frames[position], last);
      on_frame(position, frame_);
    }
  }

  void reset_run() { run_.reset(); }
  [[nodiscard]] std::uint64_t packets_decoded() const { return packets_decoded_; }

 private:
  // The packets that the codec has had since it was last flushed.
  struct Run {
    std::size_t start = 0;
    std::size_t next = 0;
    std::int64_t reached = -1;  // the frame in frame_
    bool is_ended = false;
  };

  void open_codec_for(const SharedIndex& index) {
    if (index_.lock() == index && codec_) return;
    index_ = index;
    run_.reset();
    const VideoTrack& track = index->track();
    frame_.set_track(track);
    if (codec_ && are_coded_alike(*parameters_, *track.parameters)) return;

    codec_.reset();
    parameters_ = track.parameters;
    const AVCodec* kind =
        avcodec_find_decoder_by_name(track.codec == "av1" ? "libdav1d" : std::string(track.codec).c_str());
    if (kind == nullptr)
      throw failure("{}: this FFmpeg has no decoder for {}; install a full build", track.name, track.codec);
    Owned<AVCodecContext, avcodec_free_context> codec(allocated(avcodec_alloc_context3(kind)));
    if (avcodec_parameters_to_context(codec.get(), parameters_.get()) < 0) throw std::bad_alloc();
    codec->thread_count = 1;
    codec->max_pixels = static_cast<std::int64_t>(pixel_limit(*parameters_));
    codec->err_recognition = AV_EF_EXPLODE;
    if (const int code = avcodec_open2(codec.get(), kind, nullptr); code < 0) {
      throw bad_input("{}: the video's header is damaged, or declares smaller frames than it has ({}); export it again",
                      track.name, ffmpeg_reason(code));
    }
    codec_ = std::move(codec);
  }

  void reach(const Call& call, std::int64_t frame, std::size_t last) {
    const std::size_t start = call.index.start_of(frame);
    if (run_ && run_->reached == frame) return;
    const bool continues_run = run_ && run_->reached < frame && run_->start <= start && start <= run_->next &&
                               (!run_->is_ended || call.index.packet_of(frame) < run_->next);
    if (continues_run && advance(call, *run_, frame, last)) return;

    avcodec_flush_buffers(codec_.get());
    // Where an H.264 stream does not declare this, the codec would drop frames while it finds out.
    if (codec_->codec_id == AV_CODEC_ID_H264) codec_->has_b_frames = call.index.reorder_depth();
    if (!advance(call, run_.emplace(Run{start, start}), frame, last)) {
      throw damaged(call, call.index.packet_of(frame), "it gives no picture");
    }
  }

  // False if the codec ends without that frame.
  bool advance(const Call& call, Run& run, std::int64_t frame, std::size_t last) {
    const std::span<const VideoPacket> packets = call.index.packets();
    const std::size_t target = call.index.packet_of(frame);
    AVFrame& picture = frame_.raw();
    while (true) {
      call.deadline.check(call.index.track().name);
      const int code = avcodec_receive_frame(codec_.get(), &picture);
      if (code == AVERROR_EOF) return false;
      if (code == AVERROR(EAGAIN)) {
        if (run.is_ended) return false;
        const bool reads_ahead = reading_ == Reading::ahead && run.next < packets.size() &&
                                 is_within(packets[run.next], call.source) && run.next <= target + kMostPacketsAhead;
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
      if (picture.decode_error_flags != 0 || (picture.flags & AV_FRAME_FLAG_CORRUPT) != 0) {
        throw damaged(call, packet, "part of it is missing");
      }
      if (picture.width > parameters_->width || picture.height > parameters_->height) throw too_large(call);
      if (packet != target) continue;
      run.reached = frame;
      return true;
    }
  }

  void feed(const Call& call, Run& run) {
    const std::size_t place = run.next++;
    const VideoPacket& coded = call.index.packets()[place];
    if (!is_within(coded, call.source)) throw truncated_video(call.index.track().name, call.source);
    av_packet_unref(packet_.get());
    if (av_new_packet(packet_.get(), static_cast<int>(coded.size)) < 0) throw std::bad_alloc();
    call.source.read(coded.offset, {packet_->data, coded.size});
    packet_->pts = static_cast<std::int64_t>(place);  // comes back with the frame
    packet_->flags = coded.is_key ? AV_PKT_FLAG_KEY : 0;

    // In HEVC a frame that is marked as no reference may still be one, for a higher temporal layer.
    const bool may_skip = codec_->codec_id == AV_CODEC_ID_H264 && coded.ticks < call.last_ticks &&
                          !std::ranges::binary_search(call.wanted, place);
    codec_->skip_frame = may_skip ? AVDISCARD_NONREF : AVDISCARD_DEFAULT;
    ++packets_decoded_;
    const int code = avcodec_send_packet(codec_.get(), packet_.get());
    if (code >= 0 || needs_earlier_gop(call, run, place)) return;
    // These are the codecs' ways to say that max_pixels was passed.
    const bool is_size = code == AVERROR(ERANGE) || code == AVERROR(EINVAL) || codec_->width > parameters_->width ||
                         codec_->height > parameters_->height;
    if (code == AVERROR(ENOMEM) && !is_size) throw std::bad_alloc();
    throw is_size ? too_large(call) : damaged(call, place, ffmpeg_reason(code));
  }

  // Such a frame cannot be decoded in this run, and none that is wanted needs it.
  static bool needs_earlier_gop(const Call& call, const Run& run, std::size_t packet) {
    return call.index.packets()[packet].ticks < call.index.packets()[run.start].ticks;
  }

  static bool is_within(const VideoPacket& packet, const ByteSource& source) {
    return packet.offset + packet.size <= source.size();
  }

  static Error damaged(const Call& call, std::size_t packet, std::string_view cause) {
    const VideoTrack& track = call.index.track();
    return bad_input("{}: the video's frame at {:.3f} s is damaged ({}); get a new copy, or export it again",
                     track.name, static_cast<double>(call.index.packets()[packet].ticks) / track.ticks_per_second,
                     cause);
  }

  [[nodiscard]] Error too_large(const Call& call) const {
    return bad_input("{}: the video has frames larger than the {}x{} that its header declares; export it again",
                     call.index.track().name, parameters_->width, parameters_->height);
  }

  Reading reading_;
  std::weak_ptr<const VideoIndex> index_;
  std::shared_ptr<const AVCodecParameters> parameters_;
  Owned<AVCodecContext, avcodec_free_context> codec_;
  Owned<AVPacket, av_packet_free> packet_{allocated(av_packet_alloc())};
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

std::uint64_t decoder_bytes(const VideoTrack& track) {
  constexpr std::uint64_t kTables = 8 * kMiB;
  // The reference frames that a codec allows, and those being decoded. Each has its motion vectors beside it.
  const bool has_sixteen = track.codec == "h264" || track.codec == "hevc";
  const std::uint64_t frames = has_sixteen ? 20 : track.codec == "av1" || track.codec == "vp9" ? 12 : 5;
  return kTables + frames * padded_pixels(*track.parameters) * (bytes_of_two_pixels(*track.parameters) + 2) / 2;
}

}  // namespace ommat
