#include "media/video/audio.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "base/error.h"
#include "base/units.h"
#include "media/part.h"
#include "media/video/demuxer.h"
#include "media/video/ffmpeg.h"

namespace ommat {
namespace {

constexpr std::uint64_t kMaxAudioBytesCounted = 32 * kMiB;
constexpr std::int64_t kMaxAudioPacketsCounted = 500'000;
constexpr double kMaxAudioSeconds = 1e9;

// By the first name of FFmpeg's demuxer.
constexpr std::pair<std::string_view, std::string_view> kAudioMediaTypes[] = {
    {"wav", "audio/wav"}, {"w64", "audio/wav"}, {"mp3", "audio/mpeg"}, {"flac", "audio/flac"},
    {"ogg", "audio/ogg"}, {"mov", "audio/mp4"}, {"aac", "audio/aac"},  {"matroska", "audio/webm"},
};

std::string_view audio_media_type(const AVFormatContext& format) {
  for (const auto& [demuxer, type] : kAudioMediaTypes) {
    if (std::string_view(format.iformat->name).starts_with(demuxer)) return type;
  }
  return {};
}

std::optional<double> declared_audio_seconds(const AVFormatContext& format, const AVStream& stream) {
  // One division, so that the result is the double nearest to samples / rate.
  if (stream.duration > 0) return static_cast<double>(stream.duration) * stream.time_base.num / stream.time_base.den;
  if (format.duration > 0) return static_cast<double>(format.duration) / AV_TIME_BASE;
  return std::nullopt;
}

// For a file that was written as a stream, and does not state its length. FFmpeg would guess from the first packet's
// bit rate, which after a silent opening is wrong several times over. Past the limits, the rest is assumed to have the
// same bit rate.
double counted_audio_seconds(Demuxer& demuxer, AVStream& stream, std::uint64_t file_bytes) {
  double ticks = 0;
  std::uint64_t bytes = 0;
  std::int64_t packets = 0;
  while (const AVPacket* packet = demuxer.next(stream)) {
    ticks += static_cast<double>(std::max<std::int64_t>(packet->duration, 0));
    bytes += static_cast<std::uint64_t>(packet->size);
    if (++packets == kMaxAudioPacketsCounted || bytes >= kMaxAudioBytesCounted) {
      ticks *= static_cast<double>(file_bytes) / static_cast<double>(std::max<std::uint64_t>(bytes, 1));
      break;
    }
  }
  return ticks * stream.time_base.num / stream.time_base.den;
}

}  // namespace

AudioInfo probe_audio(const SharedSource& source, std::string_view name) {
  constexpr std::string_view kWanted = "a WAV, MP3, FLAC, Ogg or M4A recording";
  if (sniff_media(*source) != MediaKind::audio) refuse_media(*source, name, kWanted);
  Demuxer demuxer(*source, name);
  AVStream* stream = demuxer.audio();
  const std::string_view media_type = audio_media_type(demuxer.format());
  if (stream == nullptr) throw bad_input("{}: holds no sound; give {}", name, kWanted);
  if (media_type.empty()) throw bad_input("{}: sound in this container is not supported; give {}", name, kWanted);

  std::optional<double> seconds = declared_audio_seconds(demuxer.format(), *stream);
  const auto is_described = [&] {
    return stream->codecpar->sample_rate > 0 && stream->codecpar->ch_layout.nb_channels > 0;
  };
  if (!is_described()) demuxer.complete_audio_header();
  if (!seconds) seconds = counted_audio_seconds(demuxer, *stream, source->size());
  if (!is_described() || !(*seconds > 0)) {
    throw bad_input("{}: the recording is empty or damaged; record or export it again", name);
  }
  if (*seconds > kMaxAudioSeconds) {
    throw bad_input("{}: the recording claims to last over {:.0f} seconds; export it again", name, kMaxAudioSeconds);
  }
  return {media_type, *seconds, stream->codecpar->sample_rate, stream->codecpar->ch_layout.nb_channels};
}

}  // namespace ommat
