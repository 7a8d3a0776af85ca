#include <algorithm>
#include <cmath>

#include "base/frame_spacing.h"
#include "models/pixels.h"
#include "models/qwen3_vl.h"

namespace ommat {
namespace {

// A picture keeps its own size as far as it can, and is one tile. So is each pair of a video's frames.
class Qwen3VlPreprocessor final : public SingleTilePreprocessor {
 public:
  Qwen3VlPreprocessor(const ModelFiles& files, const Config& images)
      : SingleTilePreprocessor(images),
        patch_(files.config),
        unit_(static_cast<int>(patch_.side * patch_.merge)),
        max_pixels_(files.tuning.max_pixels ? static_cast<double>(*files.tuning.max_pixels) : area_of(kHighTokens)) {
    const Config videos = video_settings(files);
    picture_area_ = {images.positive("min_pixels", images.section("size").positive("shortest_edge", 56 * 56)),
                     images.positive("max_pixels", images.section("size").positive("longest_edge", 28 * 28 * 1280))};
    video_area_ = {videos.section("size").positive("shortest_edge", 128 * 32 * 32),
                   videos.section("size").positive("longest_edge", 768 * 32 * 32)};
    fps_ = videos.positive("fps", 2);
    min_frames_ = static_cast<double>(videos.size("min_frames", 4));
    max_frames_ = std::min(static_cast<int>(videos.size("max_frames", 768)), kMaxVideoFrames);
  }

  [[nodiscard]] std::string_view placeholder() const override { return "<|image_pad|>"; }
  [[nodiscard]] std::string_view video_placeholder() const override { return "<|video_pad|>"; }

  [[nodiscard]] MediaLayout lay_out(Size picture, Detail detail) const override {
    MediaLayout layout;
    layout.add_tile(media_token(), grid_of(picture_size(picture, detail)));
    return layout;
  }

  [[nodiscard]] VideoLayout lay_out(const Clip& clip, const FrameChoice& choice, Detail detail) const override {
    VideoLayout layout{.frames = choose_frames(clip, choice)};
    layout.frame_size = frame_size(clip.size, std::max(layout.frames.size(), patch_.frames), detail);
    layout.frames.resize(round_up(layout.frames.size(), patch_.frames), std::int64_t{layout.frames.back()});
    const auto seconds = [&](std::size_t i) { return static_cast<double>(layout.frames[i]) / clip.fps; };
    for (std::size_t first = 0; first < layout.frames.size(); first += patch_.frames) {
      const double middle = (seconds(first) + seconds(first + patch_.frames - 1)) / 2;
      layout.media.markup += fmt::format("<{:.1f} seconds><|vision_start|>", middle);
      layout.media.add_tile(media_token(), grid_of(layout.frame_size));
      layout.media.markup += "<|vision_end|>";
    }
    return layout;
  }

 private:
  // The most tokens of a tile at each detail, and of a whole video below high.
  static constexpr double kLowTokens = 64;
  static constexpr double kAutoTokens = 1024;
  static constexpr double kHighTokens = 4096;
  static constexpr double kVideoTokens = 4096;
  static constexpr int kMaxRatio = 200;

  struct Area {
    double least = 0;
    double most = 0;
  };

  [[nodiscard]] double area_of(double tokens) const { return tokens * unit_ * unit_; }
  [[nodiscard]] Size grid_of(Size size) const { return {size.width / unit_, size.height / unit_}; }

  [[nodiscard]] double tile_area(Detail detail) const {
    if (detail == Detail::high) return max_pixels_;
    return std::min(max_pixels_, area_of(detail == Detail::low ? kLowTokens : kAutoTokens));
  }

  [[nodiscard]] Size picture_size(Size picture, Detail detail) const override {
    return fit_area(picture, 1, 1, {picture_area_.least, std::min(picture_area_.most, tile_area(detail))});
  }

  [[nodiscard]] Size frame_size(Size frame, std::size_t count, Detail detail) const {
    if (const double scale = static_cast<double>(unit_) / std::min(frame.width, frame.height); scale > 1) {
      frame = {static_cast<int>(frame.width * scale), static_cast<int>(frame.height * scale)};
    }
    const auto frames = static_cast<double>(count);
    const auto together = static_cast<double>(patch_.frames);
    double most = std::min(video_area_.most, frames * tile_area(detail));
    if (detail != Detail::high) most = std::min(most, together * area_of(kVideoTokens));
    return fit_area(frame, frames, std::nearbyint(frames / together) * together, {video_area_.least, most});
  }

  // transformers' smart_resize, with its order of operations. The area is that of all frames together.
  [[nodiscard]] Size fit_area(Size size, double frames, double rounded_frames, Area area) const {
    if (std::max(size.width, size.height) > kMaxRatio * std::min(size.width, size.height)) {
      throw bad_input(
          "a picture of {}x{} is over {} times as long as it is wide, which this model cannot read; crop it",
          size.width, size.height, kMaxRatio);
    }
    area.least = std::min(area.least, area.most);
    const auto each_side = [&](const auto& units) {
      return Size{static_cast<int>(units(size.width)) * unit_, static_cast<int>(units(size.height)) * unit_};
    };
    const Size nearest = each_side([&](double side) { return std::nearbyint(side / unit_); });
    const double pixels = frames * size.height * size.width;
    const double rounded_pixels = rounded_frames * nearest.height * nearest.width;
    if (rounded_pixels > area.most) {
      return each_side(
          [&](double side) { return std::max(1.0, std::floor(side / std::sqrt(pixels / area.most) / unit_)); });
    }
    if (rounded_pixels >= area.least) return nearest;
    return each_side([&](double side) { return std::ceil(side * std::sqrt(area.least / pixels) / unit_); });
  }

  [[nodiscard]] std::vector<std::int64_t> choose_frames(const Clip& clip, const FrameChoice& choice) const {
    const auto total = static_cast<double>(clip.frames);
    const double wanted = std::max(std::floor(total / clip.fps * choice.fps.value_or(fps_)), min_frames_);
    const double count = std::min({wanted, static_cast<double>(choice.max_frames.value_or(max_frames_)), total});
    return spread_frames(clip.frames, static_cast<std::int64_t>(count), Spacing::nearest);
  }

  Qwen3VlPatch patch_;
  int unit_;  // pixels along the side of a token
  double max_pixels_;
  Area picture_area_;
  Area video_area_;
  double fps_ = 0;
  double min_frames_ = 0;
  int max_frames_ = 0;
};

}  // namespace

Qwen3VlPatch::Qwen3VlPatch(const Config& config) {
  const Config vision = config.section("vision_config");
  side = vision.size("patch_size", 16);
  frames = vision.size("temporal_patch_size", 2);
  merge = vision.size("spatial_merge_size", 2);
  if (side * merge > 256) throw vision.wrong("patch_size", "a token may be 256 pixels wide at most");
  if (frames > 16) throw vision.wrong("temporal_patch_size", "the limit is 16");
}

std::unique_ptr<Preprocessor> load_qwen3_vl_preprocessor(const ModelFiles& files) {
  return std::make_unique<Qwen3VlPreprocessor>(files, image_settings(files.folder));
}

}  // namespace ommat
