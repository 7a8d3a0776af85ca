#include "media/video/demuxer.h"

#include <algorithm>
#include <exception>
#include <tuple>
#include <utility>

#include "base/units.h"
#include "media/sniff.h"
#include "media/video/ffmpeg.h"

namespace ommat {
namespace {

constexpr const char* kDemuxers =
    "mov,matroska,avi,mpegts,mpeg,flv,asf,mxf,dv,yuv4mpegpipe,h264,hevc,wav,w64,mp3,flac,aac,ogg";
constexpr const char* kSoundDecoders =
    "aac,alac,flac,mp3,mp3float,opus,libopus,vorbis,pcm_u8,pcm_s16le,pcm_s16be,pcm_s24le,pcm_s24be,pcm_s32le,"
    "pcm_f32le,pcm_f64le,pcm_alaw,pcm_mulaw";
constexpr int kMaxDemuxedStreams = 64;
constexpr std::uint64_t kFarthestFirstFrame = 32 * kMiB;
constexpr std::uint64_t kMinWindow = 32 * kKiB;
constexpr std::uint64_t kMaxWindow = 2 * kMiB;

ContainerKind container_of(const AVInputFormat& format) {
  using enum ContainerKind;
  constexpr std::pair<std::string_view, ContainerKind> kByName[] = {
      {"mov", mp4}, {"matroska", matroska}, {"avi", avi}, {"mpegts", transport_stream}, {"mpeg", program_stream},
      {"ogg", ogg}};
  for (const auto& [name, kind] : kByName) {
    if (std::string_view(format.name).starts_with(name)) return kind;
  }
  return other;
}

void free_avio(AVIOContext* io) {
  av_freep(static_cast<void*>(&io->buffer));
  avio_context_free(&io);
}

int open_nothing(AVFormatContext*, AVIOContext**, const char*, int, AVDictionary**) { return AVERROR(EPERM); }

// Doubles its read-ahead while reads are sequential, so a large header takes few requests of a remote source.
class ReadWindow {
 public:
  explicit ReadWindow(const ByteSource& source) : source_(&source) {}

  void rebind(const ByteSource& source) { source_ = &source; }

  // At least one byte, for an offset within the source.
  ByteView from(std::uint64_t offset) {
    const std::uint64_t end = start_ + bytes_.size();
    if (offset < start_ || offset >= end) {
      const std::uint64_t wanted = offset == end ? 2 * bytes_.size() : 0;
      bytes_.clear();
      bytes_ = source_->read_up_to(offset, std::clamp(wanted, kMinWindow, kMaxWindow));
      start_ = offset;
    }
    return ByteView(bytes_).subspan(offset - start_);
  }

 private:
  const ByteSource* source_;
  std::uint64_t start_ = 0;
  Bytes bytes_;
};

}  // namespace

struct Demuxer::State {
  State(const ByteSource& source, std::string_view file, Deadline limit)
      : name(file), deadline(std::move(limit)), size(source.size()), window(source) {}

  // No exception may pass through FFmpeg, so it waits in `thrown` until the call has returned.
  static int read(void* opaque, std::uint8_t* into, int wanted) {
    State& state = *static_cast<State*>(opaque);
    if (state.thrown) return AVERROR_EXIT;
    try {
      state.deadline.check(state.name);
      return state.fill(into, wanted);
    } catch (...) {
      state.thrown = std::current_exception();
      return AVERROR_EXIT;
    }
  }

  static std::int64_t seek(void* opaque, std::int64_t offset, int whence) {
    State& state = *static_cast<State*>(opaque);
    if (whence == AVSEEK_SIZE) return static_cast<std::int64_t>(state.size);
    if (whence != SEEK_SET || offset < 0) return AVERROR(EINVAL);
    state.position = static_cast<std::uint64_t>(offset);
    return offset;
  }

  int fill(std::uint8_t* into, int wanted) {
    if (is_unwanted_data(wanted)) {
      position += static_cast<std::uint64_t>(wanted);
      return wanted;
    }
    if (position >= size) return AVERROR_EOF;
    const ByteView bytes = window.from(position);
    const std::size_t count = std::min(bytes.size(), static_cast<std::size_t>(wanted));
    std::copy_n(bytes.data(), count, into);
    position += count;
    return static_cast<int>(count);
  }

  // FFmpeg gives an MP4 sample's presentation time only along with its data, so that read is skipped.
  [[nodiscard]] bool is_unwanted_data(int count) const {
    const AVIndexEntry* sample = unfetched == nullptr ? nullptr : avformat_index_get_entry(unfetched, packets);
    if (sample == nullptr || std::cmp_less(position, sample->pos)) return false;
    return std::cmp_less_equal(position - static_cast<std::uint64_t>(sample->pos) + static_cast<unsigned>(count),
                               int{sample->size});
  }

  void check(int code) {
    if (thrown) std::rethrow_exception(thrown);
    if (code >= 0) return;
    throw bad_input("{}: the file is damaged or cut short ({}); get a new copy, or export it again", name,
                    ffmpeg_reason(code));
  }

  void discard_all_but(const AVStream* wanted) const {
    for (AVStream* stream : std::span(format->streams, format->nb_streams)) {
      stream->discard = stream == wanted ? AVDISCARD_DEFAULT : AVDISCARD_ALL;
    }
  }

  // False at the end.
  bool read_packet() {
    deadline.check(name);
    av_packet_unref(packet.get());
    const int code = av_read_frame(format.get(), packet.get());
    check(code == AVERROR_EOF ? 0 : code);
    return code != AVERROR_EOF;
  }

  [[nodiscard]] AVStream* best(AVMediaType type) const {
    AVStream* chosen = nullptr;
    const auto is_default = [](const AVStream* stream) { return (stream->disposition & AV_DISPOSITION_DEFAULT) != 0; };
    for (AVStream* stream : std::span(format->streams, format->nb_streams)) {
      if (stream->codecpar->codec_type != type || (stream->disposition & AV_DISPOSITION_ATTACHED_PIC) != 0) continue;
      if (chosen == nullptr || (is_default(stream) && !is_default(chosen))) chosen = stream;
    }
    return chosen;
  }

  std::string name;
  Deadline deadline;
  std::uint64_t size;
  ReadWindow window;
  std::uint64_t position = 0;
  std::exception_ptr thrown;
  AVStream* unfetched = nullptr;  // whose data the present call does not want
  int packets = 0;                // returned so far
  bool is_packet_unreturned = false;
  ContainerKind container = ContainerKind::other;
  Owned<AVIOContext, free_avio> io;
  Owned<AVFormatContext, avformat_close_input> format;
  Packet packet = new_packet();
};

Demuxer::Demuxer(const ByteSource& source, std::string_view name, Deadline deadline)
    : state_(std::make_unique<State>(source, name, std::move(deadline))) {
  // Other formats are refused before FFmpeg sees them, with a message that names them.
  const ByteView head = source.size() == 0 ? ByteView() : state_->window.from(0);
  if (!is_demuxable(head)) {
    throw wrong_kind_of_file(head, name, "a video such as MP4, MKV or AVI, or sound such as WAV or MP3");
  }

  // FFmpeg takes a short MPEG-TS file for the stream that it carries.
  const AVInputFormat* known = starts_transport_stream(head) ? av_find_input_format("mpegts") : nullptr;

  Owned<void, av_free> buffer(allocated(av_malloc(kMinWindow)));
  state_->io.reset(allocated(avio_alloc_context(static_cast<unsigned char*>(buffer.get()), kMinWindow, 0, state_.get(),
                                                State::read, nullptr, State::seek)));
  std::ignore = buffer.release();

  Owned<AVFormatContext, avformat_free_context> unopened(allocated(avformat_alloc_context()));
  mute(*unopened);
  unopened->pb = state_->io.get();
  unopened->io_open = open_nothing;
  unopened->max_streams = kMaxDemuxedStreams;
  unopened->format_whitelist = allocated(av_strdup(kDemuxers));
  unopened->codec_whitelist = allocated(av_strdup(kSoundDecoders));
  unopened->protocol_whitelist = allocated(av_strdup("none"));
  AVFormatContext* format = unopened.release();
  const int code = avformat_open_input(&format, "", known, nullptr);  // frees it on failure
  state_->format.reset(format);
  state_->check(code);
  state_->container = container_of(*format->iformat);
}

Demuxer::~Demuxer() = default;

AVFormatContext& Demuxer::format() const { return *state_->format; }
ContainerKind Demuxer::container() const { return state_->container; }
AVStream* Demuxer::video() const { return state_->best(AVMEDIA_TYPE_VIDEO); }
AVStream* Demuxer::audio() const { return state_->best(AVMEDIA_TYPE_AUDIO); }

void Demuxer::rebind(const ByteSource& source, Deadline deadline) {
  state_->window.rebind(source);
  state_->deadline = std::move(deadline);
}

AVStream& Demuxer::find_video() {
  using enum ContainerKind;
  // FFmpeg would guess the times that are missing, and wrongly for B-frames. Ogg has none, and gives few times.
  if (container() != ogg) format().flags |= AVFMT_FLAG_NOFILLIN;
  if (container() == mp4 || container() == matroska || container() == avi) format().flags |= AVFMT_FLAG_NOPARSE;

  AVStream* stream = video();
  const bool is_unlisted = stream == nullptr || stream->codecpar->codec_id == AV_CODEC_ID_NONE;
  if (is_unlisted && (format().ctx_flags & AVFMTCTX_NOHEADER) != 0) {
    while (!state_->is_packet_unreturned && state_->position < kFarthestFirstFrame && state_->read_packet()) {
      AVStream* owner = format().streams[state_->packet->stream_index];
      if (owner->codecpar->codec_type != AVMEDIA_TYPE_VIDEO) continue;
      stream = owner;
      state_->is_packet_unreturned = true;
    }
  }
  if (stream != nullptr) return *stream;
  if (audio() != nullptr) throw bad_input("{}: this file has sound and no video; give it as audio", state_->name);
  throw bad_input("{}: this file has no video; it may be cut short, so get a new copy", state_->name);
}

void Demuxer::complete_audio_header() {
  state_->discard_all_but(audio());
  state_->check(avformat_find_stream_info(&format(), nullptr));
}

const AVPacket* Demuxer::next(AVStream& stream) {
  state_->discard_all_but(&stream);
  const AVPacket* packet = state_->packet.get();
  while (std::exchange(state_->is_packet_unreturned, false) || state_->read_packet()) {
    if (packet->stream_index != stream.index) continue;
    ++state_->packets;
    if (packet->size > 0) return packet;
  }
  return nullptr;
}

const AVPacket* Demuxer::next_header(AVStream& stream) {
  if (!is_mp4()) return next(stream);
  state_->io->direct = 1;
  state_->unfetched = &stream;
  const AVPacket* packet = next(stream);
  state_->unfetched = nullptr;
  return packet;
}

void Demuxer::seek(AVStream& stream, std::int64_t ticks) {
  state_->discard_all_but(&stream);
  state_->check(av_seek_frame(&format(), stream.index, ticks, AVSEEK_FLAG_BACKWARD));
}

bool Demuxer::try_seek(AVStream& stream, std::uint64_t offset, std::int64_t ticks) {
  state_->discard_all_but(&stream);
  state_->is_packet_unreturned = false;
  const bool by_offset =
      (format().iformat->flags & (AVFMT_TS_DISCONT | AVFMT_GENERIC_INDEX)) != 0 && container() != ContainerKind::ogg;
  const int code = by_offset
                       ? av_seek_frame(&format(), stream.index, static_cast<std::int64_t>(offset), AVSEEK_FLAG_BYTE)
                       : av_seek_frame(&format(), stream.index, ticks, AVSEEK_FLAG_BACKWARD);
  state_->check(0);
  return code >= 0;
}

Error truncated_video(std::string_view name, const ByteSource& source) {
  return bad_input("{}: the video is truncated ({} bytes are not all of it); copy or download it again", name,
                   source.size());
}

}  // namespace ommat
