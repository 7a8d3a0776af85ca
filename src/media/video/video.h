#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string_view>

#include "base/byte_source.h"
#include "base/image.h"
#include "base/video.h"
#include "media/deadline.h"
#include "media/video/index.h"

namespace ommat {

class VideoScanner;

// Silences FFmpeg and caps its allocations. Both settings are the whole process's, so only a program's main() may
// call this. Without it, ommat mutes its own contexts and leaves the rest as its host has set it.
void claim_ffmpeg_for_process();

// The part of a video file that a prompt shows. Copies are cheap, and any number of threads may use one.
//
// A clip always has a steady rate, so a frame's time is its number over that rate. Where the file's rate varies, the
// clip's frames are fine steps of time, and each has the picture that is on screen then.
class VideoClip {
 public:
  // `position` is the frame's place in the list that was asked for.
  using OnImage = std::function<void(std::size_t position, Image frame)>;

  // Decodes nothing. Of the choice it takes `start` and `end`, and refuses a clip that has no frame.
  VideoClip(SharedSource source, std::string_view name, const FrameChoice& choice, const Deadline& deadline = {});

  [[nodiscard]] const Clip& clip() const { return clip_; }
  // When its first frame is shown, in seconds from the file's first.
  [[nodiscard]] double start() const { return start_; }

  // An upper bound on what decode() holds, with the one full-sized Image that it passes to the callback.
  [[nodiscard]] std::uint64_t working_bytes() const;

  // `frames` count within the clip, never decrease, and may repeat. Each comes upright, at the clip's size.
  void decode(std::span<const std::int64_t> frames, const OnImage& on_image, const Deadline& deadline = {}) const;

 private:
  void cut_from_index(const FrameChoice& choice);
  void cut_in_steps(const FrameChoice& choice, double seconds, double fps);
  [[nodiscard]] bool cut_by_time(const FrameChoice& choice, VideoScanner& scanner);
  [[nodiscard]] double time_of(std::int64_t frame) const;
  void decode_by_time(std::span<const std::int64_t> frames, const OnImage& on_image, const Deadline& deadline) const;

  SharedSource source_;
  VideoTrack track_;
  Clip clip_;
  SharedIndex index_;                  // null for a long Matroska file, whose frames are found by their times
  std::int64_t origin_ = 0;            // when the first frame of such a file is shown, in ticks
  std::optional<std::int64_t> first_;  // the clip's first frame in the file, if the others follow it one by one
  double start_ = 0;
  double lookup_delay_ = 0;  // how long after its time a frame is looked for
};

}  // namespace ommat
