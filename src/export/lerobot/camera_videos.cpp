#include "export/lerobot/camera_videos.h"

#include <algorithm>

#include "base/file.h"
#include "export/lerobot/layout.h"
#include "storage/range_reader.h"

namespace ommat {

CameraVideos::CameraVideos(const EpisodeReader& reader, std::size_t camera, std::filesystem::path folder,
                           std::stop_token stop)
    : reader_(reader), camera_(camera), folder_(std::move(folder)), stop_(std::move(stop)) {}

CameraVideos::Place CameraVideos::add(std::span<const std::size_t> positions, const VideoPlan& plan,
                                      std::span<const double> timestamps) {
  const FrameMatcher matcher = matcher_of(positions.front(), plan);
  const std::vector<std::int64_t> frames = matcher.match(timestamps).frames;
  const auto skips = [](std::int64_t frame, std::int64_t next) { return next != frame + 1; };
  const bool is_copied =
      std::ranges::adjacent_find(frames, skips) == frames.end() && try_copying(positions, plan, matcher.window());
  const std::int64_t first = is_copied ? copied_.at + frames.front() - copied_.frames.first : encode(plan, frames);
  if (codec_.empty()) codec_ = file_->codec();
  return {lerobot_layout::file_number(files_ - 1), first};
}

void CameraVideos::finish() {
  if (file_) file_->finish();
}

FrameMatcher CameraVideos::matcher_of(std::size_t position, const VideoPlan& plan) const {
  const Metadata& meta = reader_.meta();
  const VideoIndex& index = *plan.file->index;
  return {index, meta.camera_files[camera_].places[position], meta.episodes[position].length, meta.fps,
          index.track().name};
}

// An episode's last frames may be B-frames that need the next episode's first.
std::optional<std::int64_t> CameraVideos::separable_end(std::span<const std::size_t> positions, const VideoPlan& plan,
                                                        FrameRange frames) const {
  for (const std::size_t next : positions.subspan(1)) {
    if (is_separable(*plan.file->index, frames.first, frames.end)) return frames.end;
    if (reader_.meta().video_file(next, camera_) != plan.path) return std::nullopt;
    const FrameRange window = matcher_of(next, reader_.plan_video(next, camera_)).window();
    if (window.first != frames.end) return std::nullopt;
    frames.end = window.end;
  }
  return is_separable(*plan.file->index, frames.first, frames.end) ? std::optional(frames.end) : std::nullopt;
}

bool CameraVideos::try_copying(std::span<const std::size_t> positions, const VideoPlan& plan, FrameRange window) {
  if (copied_.path == plan.path && copied_.frames.first <= window.first && window.end <= copied_.frames.end)
    return true;
  const VideoIndex& index = *plan.file->index;
  const bool follows = file_ && file_->leads_up_to(index, window.first);
  const bool can_start = is_keyframe(index, window.first);
  const std::optional<std::int64_t> end = follows || can_start ? separable_end(positions, plan, window) : std::nullopt;
  if (!end) return false;

  const RangeReader bytes(plan.file->source, {index.range(window.first, *end)});
  if (can_start && !(has_room() && (follows || file_->can_copy_from(index, bytes, window.first)))) start_file();
  copied_ = {plan.path, {window.first, *end}, file_->frames()};
  file_->copy(index, bytes, window.first, *end, stop_);
  return true;
}

std::int64_t CameraVideos::encode(const VideoPlan& plan, std::span<const std::int64_t> frames) {
  if (!has_room() || !file_->can_encode(plan.file->index->track())) start_file();
  const RangeReader bytes(plan.file->source, {plan.range});
  const std::int64_t first = file_->frames();
  const bool is_depth = reader_.meta().cameras[camera_].is_depth;
  file_->encode(plan.file->index, bytes, frames, is_depth ? VideoQuality::lossless : VideoQuality::high, stop_);
  ++encoded_episodes_;
  return first;
}

bool CameraVideos::has_room() const {
  constexpr std::int64_t kMostFrames = 1'000'000;  // since a file's index is held in memory
  return file_ && file_->bytes() < lerobot_layout::kVideoFileBytes && file_->frames() < kMostFrames;
}

void CameraVideos::start_file() {
  finish();
  const std::string path = PathTemplate(lerobot_layout::kVideoPath, "video_path")
                               .expand(lerobot_layout::file_number(files_++), reader_.meta().cameras[camera_].key);
  file_.emplace(with_folders_made(folder_ / path), reader_.meta().fps);
  copied_ = {};
}

}  // namespace ommat
