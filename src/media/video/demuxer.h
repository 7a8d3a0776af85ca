#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "base/byte_source.h"
#include "media/deadline.h"

struct AVFormatContext;
struct AVPacket;
struct AVStream;

namespace ommat {

enum class ContainerKind { mp4, matroska, avi, transport_stream, program_stream, ogg, other };

// A fixed list of FFmpeg's demuxers for video and sound, on one source. They can open nothing else, and they are
// muted. What the source or the deadline throws comes out of these calls as it was thrown.
class Demuxer {
 public:
  // Reads the header. The source must outlive the demuxer. `name` says in an error whose bytes they are.
  Demuxer(const ByteSource& source, std::string_view name, Deadline deadline = {});
  ~Demuxer();
  Demuxer(const Demuxer&) = delete;
  Demuxer& operator=(const Demuxer&) = delete;

  [[nodiscard]] AVFormatContext& format() const;
  [[nodiscard]] ContainerKind container() const;
  [[nodiscard]] bool is_mp4() const { return container() == ContainerKind::mp4; }  // or MOV, or M4A

  // Goes on with another source of the same bytes.
  void rebind(const ByteSource& source, Deadline deadline);

  // The stream that a player would choose, or null. Cover art is no video.
  [[nodiscard]] AVStream* video() const;
  [[nodiscard]] AVStream* audio() const;

  // As video(), but it reads on where the header lists no streams, as in MPEG-PS. Throws if there is none.
  [[nodiscard]] AVStream& find_video();

  // Fills in the rates, channels and durations that the header lacks, from a few packets. For audio only.
  void complete_audio_header();

  // The next packet of this stream that is not empty, valid until the next call, or null at the end.
  const AVPacket* next(AVStream& stream);
  // The same, but an MP4's packet is not fetched: it has its times, place, size and flags, and no data.
  const AVPacket* next_header(AVStream& stream);

  // Goes to the last keyframe at or before this time, in the stream's ticks.
  void seek(AVStream& stream, std::int64_t ticks);
  // Goes to about a packet's place in the file, or to its time if the container cannot be entered there.
  [[nodiscard]] bool try_seek(AVStream& stream, std::uint64_t offset, std::int64_t ticks);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

Error truncated_video(std::string_view name, const ByteSource& source);

}  // namespace ommat
