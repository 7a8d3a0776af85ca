#include "media/video/video.h"

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "media/planes.h"
#include "media/video/decoder.h"
#include "media/video/scanner.h"

namespace ommat {
namespace {

constexpr double kMaxVideoSeconds = 1000.0 * 3600;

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
  return bad_input("{}: the video lasts {:.3f} s, and has no frame from {} s {}; change the start or the end", name,
                   seconds, choice.start.value_or(0), choice.end ? fmt::format("to {} s", *choice.end) : "on");
}

// Times are rounded in files and in the tables that point into them, so a frame just before a bound counts as on it.
double bound_slack(double period) { return std::min(period / 4, 0.005); }

// The declared rate is exact where ticks are coarse, but it holds only if the frames keep to it.
Clip clip_of(const VideoTrack& track, std::int64_t frames, std::int64_t ticks) {
  const auto count = static_cast<double>(frames);
  const auto span = static_cast<double>(std::max<std::int64_t>(ticks, 1));
  if (track.declared_fps > 0 && std::abs(count / track.declared_fps * track.ticks_per_second - span) < 2) {
    return {track.size, frames, track.declared_fps, count / track.declared_fps};
  }
  return {track.size, frames, count * track.ticks_per_second / span, span / track.ticks_per_second};
}

}  // namespace

VideoClip::VideoClip(SharedSource source, std::string_view name, const FrameChoice& choice, const Deadline& deadline)
    : source_(std::move(source)) {
  check_clip_bounds(choice, name);
  VideoScanner scanner(*source_, name, deadline);
  track_ = scanner.track();
  if (scanner.prefers_seeking()) {
    cut_by_time(choice, scanner);
  } else {
    index_ = scanner.scan();
    cut_from_index(choice);
  }
}

void VideoClip::cut_from_index(const FrameChoice& choice) {
  const double seconds = index_->time(index_->frames()) - index_->time(0);
  check_video_length(seconds, 0, track_.name);
  const double zero = index_->time(0) - bound_slack(seconds / static_cast<double>(index_->frames()));
  first_ = index_->first_from(zero + choice.start.value_or(0));
  const std::int64_t end = choice.end ? index_->first_from(zero + *choice.end) : index_->frames();
  if (first_ >= end) throw empty_clip(choice, seconds, track_.name);
  if (index_->range(first_, end).end() > source_->size()) throw truncated_video(track_.name, *source_);
  clip_ = clip_of(track_, end - first_, index_->ticks(end) - index_->ticks(first_));
}

// Only the file's two ends are read. The frame rate is assumed constant, and each frame is found by its time.
void VideoClip::cut_by_time(const FrameChoice& choice, VideoScanner& scanner) {
  const SharedIndex head = scanner.scan(std::llround(track_.ticks_per_second));
  origin_ = head->ticks(0);
  scanner.seek(origin_ + scanner.declared_end());
  const SharedIndex tail = scanner.scan();
  const double seconds = tail->time(tail->frames()) - head->time(0);
  const double fps = track_.declared_fps > 0
                         ? track_.declared_fps
                         : clip_of(track_, head->frames(), head->ticks(head->frames()) - origin_).fps;
  check_video_length(seconds, seconds * fps, track_.name);

  const double frames = std::max(1.0, std::round(seconds * fps));
  const auto first_from = [&](double time) {
    return static_cast<std::int64_t>(std::min(frames, std::ceil((time - bound_slack(1 / fps)) * fps)));
  };
  first_ = first_from(choice.start.value_or(0));
  const std::int64_t count = first_from(choice.end.value_or(INFINITY)) - first_;
  if (count < 1) throw empty_clip(choice, seconds, track_.name);
  clip_ = {track_.size, count, fps, static_cast<double>(count) / fps};
}

std::uint64_t VideoClip::working_bytes() const {
  constexpr std::uint64_t kDemuxing = 8 * kMiB;
  const std::uint64_t pixels = pixels_in(clip_.size);
  std::uint64_t packet = pixels;
  if (index_) packet = std::ranges::max(index_->packets(), {}, &VideoPacket::size).size;
  // A packet is copied once as it is parsed, and a frame once as it is turned.
  return decoder_bytes(track_) + (index_ ? index_->memory_bytes() : kDemuxing) + 2 * packet + 7 * pixels;
}

void VideoClip::decode(std::span<const std::int64_t> frames, const OnImage& on_image, const Deadline& deadline) const {
  std::vector<std::int64_t> in_file;
  in_file.reserve(frames.size());
  for (const std::int64_t frame : frames) {
    if (frame < 0 || frame >= clip_.frames) {
      throw bad_input("{}: the clip has no frame {}; its {} frames count from 0", track_.name, frame, clip_.frames);
    }
    in_file.push_back(first_ + frame);
  }
  if (!index_) return decode_by_time(in_file, on_image, deadline);
  const auto convert = [&](std::size_t position, const VideoFrame& frame) { on_image(position, frame.image()); };
  VideoDecoder().decode(index_, *source_, in_file, convert, deadline);
}

// Each GOP that holds a wanted frame gets a small index of its own.
void VideoClip::decode_by_time(std::span<const std::int64_t> frames, const OnImage& on_image,
                               const Deadline& deadline) const {
  const auto middle_of = [&](std::size_t position) {
    const double seconds = (static_cast<double>(frames[position]) + 0.5) / clip_.fps;
    return origin_ + static_cast<std::int64_t>(seconds * track_.ticks_per_second);
  };
  VideoScanner scanner(*source_, track_.name, deadline);
  VideoDecoder decoder;
  for (std::size_t first = 0, end = 0; first < frames.size(); first = end) {
    scanner.seek(middle_of(first));
    while (end < frames.size() && scanner.share_keyframe(middle_of(first), middle_of(end))) ++end;
    const SharedIndex gop = scanner.scan(middle_of(end - 1));

    std::vector<std::int64_t> in_gop;
    in_gop.reserve(end - first);
    for (std::size_t position = first; position < end; ++position) {
      const double after = (static_cast<double>(middle_of(position)) + 0.5) / track_.ticks_per_second;
      in_gop.push_back(std::max<std::int64_t>(gop->first_from(after) - 1, 0));
    }
    const auto convert = [&](std::size_t position, const VideoFrame& frame) {
      on_image(first + position, frame.image());
    };
    decoder.decode(gop, *source_, in_gop, convert, deadline);
  }
}

}  // namespace ommat
