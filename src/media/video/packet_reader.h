#pragma once

#include <cstddef>
#include <memory>

#include "base/byte_source.h"
#include "media/deadline.h"
#include "media/video/demuxer.h"
#include "media/video/ffmpeg.h"
#include "media/video/index.h"

namespace ommat {

// Fetches the packets that an index lists. It serves one file at a time, and is quickest when they come in order.
class PacketReader {
 public:
  // The packet is valid until the next call. `follows` says that the codec has had the one before it, and so knows the
  // changes up to here.
  AVPacket& read(const VideoIndex& index, const ByteSource& source, std::size_t place, bool follows,
                 const Deadline& deadline);

  // To be called before it is given another file, and after an error.
  void reset() { demuxer_.reset(); }

 private:
  const AVPacket& demux(const VideoIndex& index, const ByteSource& source, std::size_t place, const Deadline& deadline);
  void open(const VideoIndex& index, const ByteSource& source, const Deadline& deadline);
  const AVPacket* seek_towards(const VideoIndex& index, std::size_t place);
  const AVPacket* read_on(const VideoIndex& index, std::size_t place);

  Packet packet_ = new_packet();
  std::unique_ptr<Demuxer> demuxer_;  // for a file whose packets are not addressable
  AVStream* stream_ = nullptr;
  std::size_t next_ = 0;  // the packet that the demuxer gives next
};

}  // namespace ommat
