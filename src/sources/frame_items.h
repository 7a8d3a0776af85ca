#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>

#include "journal/item.h"

// Items that are frames of a recording: of a video, or of one camera in an episode. Times are in seconds.
namespace ommat {

struct SourceOptions;

// Which frames of a recording a job takes.
class FrameSteps {
 public:
  // `time_of(frame)` never decreases, and time_of(frames) is the recording's end.
  FrameSteps(const SourceOptions& options, std::int64_t frames, std::function<double(std::int64_t)> time_of);

  [[nodiscard]] std::optional<std::int64_t> first() const;
  [[nodiscard]] std::optional<std::int64_t> after(std::int64_t frame) const;

  // The time of the next frame that is taken, or else of the end.
  [[nodiscard]] double until(std::int64_t frame) const;

  // The frame on screen at that time, or the next if it is about to be: at 29.97 frames a second, that of 2.002 for 2.
  [[nodiscard]] std::int64_t frame_at(double time) const;

 private:
  [[nodiscard]] std::int64_t first_from(double time) const;

  std::int64_t frames_;
  std::function<double(std::int64_t)> time_of_;
  std::int64_t every_;
  std::optional<double> every_seconds_;
  double start_;
  double end_;
  std::int64_t end_frame_;
};

// An item keeps FrameSteps::until, so that spans can be made from the journal alone. Older journals lack it.
void set_until(JobItem& frame, double time);
std::optional<double> until_of(const JobItem& frame);

// "clips/walk.mp4", or "3/observation.images.top".
std::string recording_of(const JobItem& frame);

// A moment is an item with a time and no frame's number. No listing has one, and its source reads it as frame_at().
JobItem moment_after(const JobItem& frame, double time);
inline bool is_moment(const JobItem& item) { return item.timestamp && !item.frame_index; }

}  // namespace ommat
