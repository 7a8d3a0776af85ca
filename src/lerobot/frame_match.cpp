#include "lerobot/frame_match.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "media/video/index.h"

namespace ommat {
namespace {

// All in frame periods. A time halfway between two frames belongs to neither, however it was rounded.
constexpr double kFrameTolerance = 0.499;
constexpr double kLatestFirstRow = 1.5;    // a recorder that counts its steps from 1
constexpr double kLatestFirstFrame = 4.5;  // B-frames in a file without an edit list

constexpr std::string_view kFrameAdvice = "leave the episode or the camera out, or fix the dataset";

}  // namespace

FrameMatcher::FrameMatcher(const VideoIndex& video, const VideoPlace& place, std::int64_t length, double fps,
                           std::string_view where)
    : video_(video), place_(place), period_(1 / fps), where_(where) {
  if (place.overlaps) {
    throw Damage(flaw::kNoFrame, "{}: is said to start at {:.4f} s, inside the episode before it; {}", where,
                 place.from, kFrameAdvice);
  }
  if (video.frames() == place.file_rows) {
    // Counting is exact where stated times drift.
    window_ = {place.rows_before, place.rows_before + length};
    return;
  }

  // Frames that were lost without leaving a gap shift all later ones, and nothing shows which those are.
  const bool is_short = video.frames() < place.file_rows && video.time(video.frames()) < place.file_to - period_ / 2;
  if (place.file_rows != length && (is_short || !place.is_stated)) {
    throw Damage(flaw::kNoFrame,
                 "{}: the file has {} frames for the {} rows of its episodes, so none can be placed; {}", where,
                 video.frames(), place.file_rows, kFrameAdvice);
  }
  window_ = {video.first_from(place.from - period_ / 2),
             std::isfinite(place.to) ? video.first_from(place.to - period_ / 2) : video.frames()};
  if (window_.first >= window_.end) {
    throw Damage(flaw::kNoFrame, "{}: has no frames from {:.4f} s on, in a video that ends at {:.4f} s; {}", where,
                 place.from, video.time(video.frames()), kFrameAdvice);
  }
}

bool FrameMatcher::is_near(std::int64_t frame, double seconds) const {
  return std::abs(video_.time(frame) - seconds) <= kFrameTolerance * period_;
}

bool FrameMatcher::pairs_in_order(std::span<const double> timestamps) const {
  const double first_row = timestamps.front();
  const double first_frame = video_.time(0);
  if (window_.end - window_.first != std::ssize(timestamps)) return false;
  if (std::abs(first_row) > kLatestFirstRow * period_ || std::abs(first_frame) > kLatestFirstFrame * period_) {
    return false;
  }
  // The video's own start time is allowed for only if the file has exactly one frame for each row.
  const double origin = place_.from - first_row + (video_.frames() == place_.file_rows ? first_frame : 0);
  std::int64_t frame = window_.first;
  return std::ranges::all_of(timestamps, [&](double time) { return is_near(frame++, origin + time); });
}

FrameMatch FrameMatcher::match(std::span<const double> timestamps) const {
  FrameMatch match;
  match.frames.resize(timestamps.size());
  for (std::size_t row = 0; row < timestamps.size(); ++row) {
    const double wanted = place_.from + timestamps[row];
    const std::int64_t frame = std::clamp(video_.nearest(wanted), window_.first, window_.end - 1);
    match.frames[row] = frame;
    if (is_near(frame, wanted)) continue;
    if (!pairs_in_order(timestamps)) {
      throw Damage(
          flaw::kNoFrame,
          "{}: row {} needs the frame at {:.4f} s, and the nearest of the episode's {} frames (for {} rows) is "
          "at {:.4f} s; {}",
          where_, row, wanted, window_.end - window_.first, timestamps.size(), video_.time(frame), kFrameAdvice);
    }
    std::iota(match.frames.begin(), match.frames.end(), window_.first);
    match.is_paired = true;
    break;
  }
  return match;
}

}  // namespace ommat
