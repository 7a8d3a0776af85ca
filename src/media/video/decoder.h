#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>

#include "base/byte_source.h"
#include "media/deadline.h"
#include "media/video/frame.h"
#include "media/video/index.h"

namespace ommat {

// Decodes chosen frames, on the caller's thread alone. Keep one a thread: it serves any file, and opens its codec again
// only for a file that is coded otherwise. It stays usable after an error.
class VideoDecoder {
 public:
  // `position` is the frame's place in the list that was asked for. The frame is valid during the call.
  using OnFrame = std::function<void(std::size_t position, const VideoFrame& frame)>;

  enum class Reading {
    exact,  // only what VideoIndex::ranges names, so the source need hold no more
    ahead,  // a few packets more, so that a call for later frames goes on from here even with B-frames
  };

  explicit VideoDecoder(Reading reading = Reading::exact);
  ~VideoDecoder();
  VideoDecoder(VideoDecoder&&) noexcept;
  VideoDecoder& operator=(VideoDecoder&&) noexcept;

  // `frames` never decrease, and may repeat. Each GOP is decoded once, and only as far as it is needed. A frame that
  // is missing or that the codec finds damaged is an error. Of an addressable track, no read spans two packets.
  void decode(const SharedIndex& index, const ByteSource& source, std::span<const std::int64_t> frames,
              const OnFrame& on_frame, const Deadline& deadline = {});

  // How many packets it has given to the codec in all.
  [[nodiscard]] std::uint64_t packets_decoded() const;

 private:
  class State;
  std::unique_ptr<State> state_;
};

// An upper bound on what a decoder holds for this track, with one frame as an Image.
std::uint64_t decoder_and_image_bytes(const VideoTrack& track);

}  // namespace ommat
