#include <algorithm>
#include <array>
#include <cmath>

#include "base/frame_spacing.h"
#include "models/gemma4.h"
#include "models/pixels.h"

namespace ommat {
namespace {

// A picture or a frame is scaled, up or down, to fill a budget of tokens, and is one tile.
class Gemma4Preprocessor final : public SingleTilePreprocessor {
 public:
  Gemma4Preprocessor(const ModelFiles& files, const Config& images)
      : SingleTilePreprocessor(images), max_pixels_(files.tuning.max_pixels) {
    const Gemma4Patch patch(files.config);
    const Config videos = video_settings(files);
    unit_ = static_cast<int>(patch.side * patch.pool);
    picture_budget_ = budget_in(images, 280);
    frame_budget_ = budget_in(videos, 70);
    frames_ = std::min(static_cast<int>(videos.size("num_frames", 32)), kMaxVideoFrames);
  }

  [[nodiscard]] std::string_view placeholder() const override { return "<|image|>"; }
  [[nodiscard]] std::string_view video_placeholder() const override { return "<|video|>"; }

  [[nodiscard]] MediaLayout lay_out(Size picture, Detail detail) const override {
    MediaLayout layout;
    add_tile(layout, picture_size(picture, detail));
    return layout;
  }

  [[nodiscard]] VideoLayout lay_out(const Clip& clip, const FrameChoice& choice, Detail detail) const override {
    std::int64_t count = std::min<std::int64_t>(choice.max_frames.value_or(frames_), clip.frames);
    if (choice.fps) {
      const double wanted = static_cast<double>(clip.frames) / clip.fps * *choice.fps;
      count = static_cast<std::int64_t>(std::clamp(wanted, 1.0, static_cast<double>(count)));
    }
    VideoLayout layout{.frames = spread_frames(clip.frames, count, Spacing::open_ended),
                       .frame_size = fitted(clip.size, frame_budget_, detail)};
    for (const std::int64_t frame : layout.frames) {
      const auto seconds = static_cast<std::int64_t>(static_cast<double>(frame) / clip.fps);
      layout.media.markup += fmt::format("{}{:02}:{:02} ", frame == 0 ? "" : " ", seconds / 60, seconds % 60);
      add_tile(layout.media, layout.frame_size);
    }
    return layout;
  }

 private:
  static int budget_in(const Config& settings, std::size_t fallback) {
    const auto budget = static_cast<int>(settings.size("max_soft_tokens", fallback));
    if (std::ranges::count(kGemma4Budgets, budget) == 0)
      throw settings.wrong("max_soft_tokens", "must be 70, 140, 280, 560 or 1120");
    return budget;
  }

  void add_tile(MediaLayout& layout, Size size) const {
    layout.markup += "<|image>";
    layout.add_tile(media_token(), {size.width / unit_, size.height / unit_});
    layout.markup += "<image|>";
  }

  [[nodiscard]] double area_of(int budget) const { return static_cast<double>(budget) * unit_ * unit_; }

  [[nodiscard]] int budget_for(double pixels, int own, Detail detail) const {
    int chosen = kGemma4Budgets.front();
    for (const int budget : kGemma4Budgets) {
      if (detail == Detail::low || (max_pixels_ && area_of(budget) > static_cast<double>(*max_pixels_))) break;
      if (budget > own && !(max_pixels_ && detail == Detail::high)) break;
      if (detail == Detail::automatic && area_of(chosen) >= pixels) break;
      chosen = budget;
    }
    return chosen;
  }

  [[nodiscard]] Size picture_size(Size picture, Detail detail) const override {
    return fitted(picture, picture_budget_, detail);
  }

  [[nodiscard]] Size fitted(Size size, int own_budget, Detail detail) const {
    const double pixels = static_cast<double>(size.width) * size.height;
    const int budget = budget_for(pixels, own_budget, detail);
    const double factor = std::sqrt(area_of(budget) / pixels);
    Size grid{static_cast<int>(factor * size.width / unit_), static_cast<int>(factor * size.height / unit_)};
    if (grid.height == 0) grid = {std::min(size.width / size.height, budget), 1};
    if (grid.width == 0) grid = {1, std::min(size.height / size.width, budget)};
    return {grid.width * unit_, grid.height * unit_};
  }

  std::optional<std::size_t> max_pixels_;
  int unit_ = 0;  // pixels along the side of a token
  int picture_budget_ = 0;
  int frame_budget_ = 0;
  int frames_ = 0;
};

}  // namespace

Gemma4Patch::Gemma4Patch(const Config& config) {
  const Config vision = config.section("vision_config");
  side = vision.size("patch_size", 16);
  pool = vision.size("pooling_kernel_size", 3);
  if (side * pool > 256) throw vision.wrong("patch_size", "a token may be 256 pixels wide at most");
}

std::unique_ptr<Preprocessor> load_gemma4_preprocessor(const ModelFiles& files) {
  return std::make_unique<Gemma4Preprocessor>(files, image_settings(files.folder));
}

}  // namespace ommat
