#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string_view>

#include "base/byte_source.h"
#include "base/image.h"
#include "base/video.h"
#include "media/deadline.h"
#include "media/video/index.h"

namespace ommat {

class VideoScanner;

// The part of a video file that a prompt shows. Copies are cheap, and any number of threads may use one.
class VideoClip {
 public:
  // `position` is the frame's place in the list that was asked for.
  using OnImage = std::function<void(std::size_t position, Image frame)>;

  // Decodes nothing. Of the choice it takes `start` and `end`, and refuses a clip that has no frame.
  VideoClip(SharedSource source, std::string_view name, const FrameChoice& choice, const Deadline& deadline = {});

  [[nodiscard]] const Clip& clip() const { return clip_; }

  // An upper bound on what decode() holds, with the one full-sized Image that it passes to the callback.
  [[nodiscard]] std::uint64_t working_bytes() const;

  // `frames` count within the clip, never decrease, and may repeat. Each comes upright, at the clip's size.
  void decode(std::span<const std::int64_t> frames, const OnImage& on_image, const Deadline& deadline = {}) const;

 private:
  void cut_from_index(const FrameChoice& choice);
  void cut_by_time(const FrameChoice& choice, VideoScanner& scanner);
  void decode_by_time(std::span<const std::int64_t> frames, const OnImage& on_image, const Deadline& deadline) const;

  SharedSource source_;
  VideoTrack track_;
  Clip clip_;
  SharedIndex index_;        // null for a long Matroska file, whose frames are found by their times
  std::int64_t origin_ = 0;  // when the first frame of such a file is shown, in ticks
  std::int64_t first_ = 0;   // the clip's first frame in the file
};

}  // namespace ommat
