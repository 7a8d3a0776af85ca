#include "sources/frame_items.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/ascii.h"
#include "sources/source.h"

namespace ommat {
namespace {

constexpr const char* kUntilField = "ommat.until";
constexpr double kSumRounding = 1e-9;
constexpr double kClockRounding = 1e-3;  // Matroska counts milliseconds, and a dataset's rows have float32
constexpr double kAboutToBeShown = 0.05;

}  // namespace

FrameSteps::FrameSteps(const SourceOptions& options, std::int64_t frames, std::function<double(std::int64_t)> time_of)
    : frames_(frames),
      time_of_(std::move(time_of)),
      every_(options.every.value_or(1)),
      every_seconds_(options.every_seconds),
      start_(options.frames.start.value_or(std::min(time_of_(0), 0.0))),
      end_(std::min(options.frames.end.value_or(INFINITY), time_of_(frames))),
      end_frame_(options.frames.end ? first_from(*options.frames.end - kSumRounding) : frames) {}

std::int64_t FrameSteps::first_from(double time) const {
  std::int64_t low = 0;
  for (std::int64_t high = frames_; low < high;) {
    const std::int64_t middle = low + (high - low) / 2;
    if (time_of_(middle) < time) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return low;
}

std::int64_t FrameSteps::frame_at(double time) const {
  const std::int64_t next = first_from(time - kClockRounding);
  return next < end_frame_ && time_of_(next) <= time + kAboutToBeShown ? next : std::max<std::int64_t>(next - 1, 0);
}

std::optional<std::int64_t> FrameSteps::first() const {
  const std::int64_t frame = every_seconds_ ? frame_at(start_) : first_from(start_ - kSumRounding);
  return start_ < end_ && frame < end_frame_ ? std::optional(frame) : std::nullopt;
}

std::optional<std::int64_t> FrameSteps::after(std::int64_t frame) const {
  if (!every_seconds_) return every_ < end_frame_ - frame ? std::optional(frame + every_) : std::nullopt;
  if (frame + 1 >= end_frame_) return std::nullopt;
  // A frame that stays on screen for several steps is taken once.
  const double step = *every_seconds_;
  const double passed = std::max(std::floor((time_of_(frame + 1) - kAboutToBeShown - start_) / step), 0.0);
  for (int more = 0; more <= 2 + kAboutToBeShown / step; ++more) {
    const double time = start_ + (passed + more) * step;
    if (time >= end_ - kClockRounding) return std::nullopt;
    if (const std::int64_t next = frame_at(time); next > frame) return next;
  }
  return frame + 1;  // at times so large that a step is lost in rounding
}

double FrameSteps::until(std::int64_t frame) const {
  const std::optional<std::int64_t> next = after(frame);
  return next ? time_of_(*next) : end_;
}

void set_until(JobItem& frame, double time) { frame.fields[kUntilField] = fmt::to_string(time); }

std::optional<double> until_of(const JobItem& frame) {
  const auto found = frame.fields.find(kUntilField);
  return found == frame.fields.end() ? std::nullopt : ascii::to_number<double>(found->second);
}

std::string recording_of(const JobItem& frame) {
  if (frame.episode_index) return fmt::format("{}/{}", *frame.episode_index, frame.camera.value_or(""));
  return frame.id.substr(0, frame.id.rfind('/'));
}

JobItem moment_after(const JobItem& frame, double time) {
  return {.id = fmt::format("{} at {:.3f} s", recording_of(frame), time),
          .content_version = frame.content_version,
          .location = frame.location,
          .fields = frame.fields,
          .episode_index = frame.episode_index,
          .timestamp = time,
          .camera = frame.camera};
}

}  // namespace ommat
