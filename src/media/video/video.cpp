#include "media/video/video.h"

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "base/clock_time.h"
#include "media/planes.h"
#include "media/video/decoder.h"
#include "media/video/scanner.h"

namespace ommat {
namespace {

constexpr double kMaxVideoSeconds = 1000.0 * 3600;
constexpr double kStepsASecond = 100;  // at a variable rate; times of two decimals are then exact
constexpr double kMaxJitter = 0.05;    // in seconds

void check_clip_bounds(const FrameChoice& choice, std::string_view name) {
  const double start = choice.start.value_or(0);
  if (!std::isfinite(start) || start < 0 || !(choice.end.value_or(INFINITY) > start)) {
    throw bad_input("{}: a clip starts at 0 s or later, and ends after its start; change the start or the end", name);
  }
}

void check_video_length(double seconds, double frames, std::string_view name) {
  if (seconds <= kMaxVideoSeconds && frames <= static_cast<double>(kMaxVideoLength)) return;
  throw bad_input("{}: the video is over the limit of {} hours or {} frames; cut it up", name, kMaxVideoSeconds / 3600,
                  kMaxVideoLength);
}

Error empty_clip(const FrameChoice& choice, double seconds, std::string_view name) {
  return bad_input("{}: the video lasts {:.3f} s ({}), and has no frame from {} s {}; change the start or the end",
                   name, seconds, format_clock(seconds), choice.start.value_or(0),
                   choice.end ? fmt::format("to {} s", *choice.end) : "on");
}

// Times are rounded in files and in the tables that point into them, so a frame just before a bound counts as on it.
double bound_slack(double period) { return std::min(period / 4, 0.005); }

// The declared rate is exact where ticks are coarse, but it holds only if the frames keep to it.
Clip clip_of(const VideoTrack& track, std::int64_t frames, std::int64_t ticks) {
  const auto count = static_cast<double>(frames);
  const auto span = static_cast<double>(std::max<std::int64_t>(ticks, 1));
  if (track.declared_fps > 0 && std::abs(count / track.declared_fps * track.ticks_per_second - span) < 2) {
    return {track.shown_size, frames, track.declared_fps, count / track.declared_fps};
  }
  return {track.shown_size, frames, count * track.ticks_per_second / span, span / track.ticks_per_second};
}

Clip whole_clip(const VideoIndex& index) {
  return clip_of(index.track(), index.frames(), index.ticks(index.frames()) - index.ticks(0));
}

// Whether the first `frames` are shown when their numbers say. Cameras' clocks jitter, and containers round them.
bool keeps_rate(const VideoIndex& index, std::int64_t frames, double fps) {
  const double tolerance = std::min(1 / fps, kMaxJitter);
  for (std::int64_t frame = 1; frame < frames; ++frame) {
    if (std::abs(index.time(frame) - index.time(0) - static_cast<double>(frame) / fps) >= tolerance) return false;
  }
  return true;
}

}  // namespace

VideoClip::VideoClip(SharedSource source, std::string_view name, const FrameChoice& choice, const Deadline& deadline)
    : source_(std::move(source)) {
  check_clip_bounds(choice, name);
  std::optional<VideoScanner> scanner(std::in_place, *source_, name, deadline);
  if (scanner->prefers_seeking()) {
    if (cut_by_time(choice, *scanner)) return;
    scanner.emplace(*source_, name, deadline);
  }
  index_ = scanner->scan_all(VideoScanner::Mp4Packets::sampled);
  track_ = index_->track();
  cut_from_index(choice);
}

void VideoClip::cut_from_index(const FrameChoice& choice) {
  const double origin = index_->time(0);
  const double seconds = index_->time(index_->frames()) - origin;
  check_video_length(seconds, 0, track_.name);
  const double fps = whole_clip(*index_).fps;
  const double zero = origin - bound_slack(1 / fps);
  std::int64_t first = index_->first_from(zero + choice.start.value_or(0));
  const std::int64_t end = choice.end ? index_->first_from(zero + *choice.end) : index_->frames();
  if (first < end && keeps_rate(*index_, index_->frames(), fps)) {
    first_ = first;
    start_ = index_->time(first) - origin;
    clip_ = clip_of(track_, end - first, index_->ticks(end) - index_->ticks(first));
  } else {
    cut_in_steps(choice, seconds, kStepsASecond * std::ceil(fps / kStepsASecond));
    first = index_->shown_at(origin + start_);
  }
  if (track_.is_addressable && index_->range(first, std::max(end, first + 1)).end() > source_->size()) {
    throw truncated_video(track_.name, *source_);
  }
}

void VideoClip::cut_in_steps(const FrameChoice& choice, double seconds, double fps) {
  start_ = choice.start.value_or(0);
  const double length = std::min(seconds, choice.end.value_or(INFINITY)) - start_;
  if (start_ >= seconds - bound_slack(1 / fps)) throw empty_clip(choice, seconds, track_.name);
  const double steps = std::max(1.0, std::ceil((length - bound_slack(1 / fps)) * fps));
  clip_ = {track_.shown_size, static_cast<std::int64_t>(steps), fps, length};
}

// Only the file's two ends are read, and each frame is found by its time. False if they show that this will not do.
bool VideoClip::cut_by_time(const FrameChoice& choice, VideoScanner& scanner) {
  const SharedIndex head = scanner.scan(scanner.ticks_in(1));
  if (!scanner.prefers_seeking() || head->track().size == Size{}) return false;
  origin_ = head->ticks(0);
  scanner.seek(origin_ + scanner.declared_end());
  const SharedIndex tail = scanner.scan();
  track_ = tail->track();
  if (track_.stored_bound != head->track().stored_bound) return false;

  const double seconds = tail->time(tail->frames()) - head->time(0);
  const double fps = track_.declared_fps > 0 ? track_.declared_fps : whole_clip(*head).fps;
  // The head's last frames may have gaps, where their B-frames were not reached.
  const bool is_steady = keeps_rate(*head, head->frames() / 2, fps);
  check_video_length(seconds, is_steady ? seconds * fps : 0, track_.name);
  const double frames = std::max(1.0, std::round(seconds * fps));
  const auto first_from = [&](double time) { return std::min(frames, std::ceil((time - bound_slack(1 / fps)) * fps)); };
  const double first = first_from(choice.start.value_or(0));
  const double count = first_from(choice.end.value_or(INFINITY)) - first;
  if (!is_steady || count < 1) {
    cut_in_steps(choice, seconds, kStepsASecond);
    return true;
  }
  start_ = first / fps;
  lookup_delay_ = std::min(0.5 / fps, kMaxJitter);
  clip_ = {track_.shown_size, static_cast<std::int64_t>(count), fps, count / fps};
  return true;
}

double VideoClip::time_of(std::int64_t frame) const {
  return start_ + static_cast<double>(frame) / clip_.fps + lookup_delay_;
}

std::uint64_t VideoClip::working_bytes() const {
  constexpr std::uint64_t kDemuxing = 8 * kMiB;
  std::uint64_t packet = pixels_in(clip_.size);
  if (index_) packet = std::ranges::max(index_->packets(), {}, &VideoPacket::size).size;
  // A packet is copied once as it is parsed.
  const std::uint64_t demuxing = index_ && track_.is_addressable ? 0 : kDemuxing + 2 * packet;
  return decoder_and_image_bytes(track_) + (index_ ? index_->memory_bytes() : 0) + demuxing + 2 * packet;
}

void VideoClip::decode(std::span<const std::int64_t> frames, const OnImage& on_image, const Deadline& deadline) const {
  for (const std::int64_t frame : frames) {
    if (frame < 0 || frame >= clip_.frames) {
      throw bad_input("{}: the clip has no frame {}; its {} frames count from 0", track_.name, frame, clip_.frames);
    }
  }
  raise_notices(track_.notices);
  if (!index_) return decode_by_time(frames, on_image, deadline);
  std::vector<std::int64_t> in_file(frames.size());
  std::ranges::transform(frames, in_file.begin(), [this](std::int64_t frame) {
    return first_ ? *first_ + frame : index_->shown_at(index_->time(0) + time_of(frame));
  });
  const auto convert = [&](std::size_t position, const VideoFrame& frame) {
    on_image(position, frame.image(clip_.size));
  };
  VideoDecoder().decode(index_, *source_, in_file, convert, deadline);
}

// Each GOP that holds a wanted frame gets a small index of its own.
void VideoClip::decode_by_time(std::span<const std::int64_t> frames, const OnImage& on_image,
                               const Deadline& deadline) const {
  const auto ticks_of = [&](std::size_t position) {
    return origin_ + std::llround(time_of(frames[position]) * track_.ticks_per_second);
  };
  VideoScanner scanner(*source_, track_.name, deadline);
  VideoDecoder decoder;
  for (std::size_t first = 0, end = 0; first < frames.size(); first = end) {
    scanner.seek(ticks_of(first));
    while (end < frames.size() && scanner.share_keyframe(ticks_of(first), ticks_of(end))) ++end;
    const SharedIndex gop = scanner.scan(ticks_of(end - 1));
    const Size bound = gop->track().stored_bound;
    if (bound.width > track_.stored_bound.width || bound.height > track_.stored_bound.height) {
      throw bad_input("{}: the video has larger frames in its middle than at its ends; convert it to one size",
                      track_.name);
    }

    std::vector<std::int64_t> in_gop;
    in_gop.reserve(end - first);
    for (std::size_t position = first; position < end; ++position) {
      in_gop.push_back(gop->shown_at(static_cast<double>(ticks_of(position)) / track_.ticks_per_second));
    }
    const auto convert = [&](std::size_t position, const VideoFrame& frame) {
      on_image(first + position, frame.image(clip_.size));
    };
    decoder.decode(gop, *source_, in_gop, convert, deadline);
  }
}

}  // namespace ommat
