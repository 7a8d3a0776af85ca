#include <algorithm>
#include <array>
#include <cmath>
#include <string>

#include "base/frame_spacing.h"
#include "models/idefics3.h"
#include "models/pixels.h"

namespace ommat {
namespace {

constexpr int kMaxLongSide = 4096;
constexpr std::string_view kImage = "<image>";
constexpr std::string_view kAround = "<fake_token_around_image>";

// With a video, transformers sets SmolVLM2's own chat template aside for this one, but not those of earlier models.
constexpr std::string_view kSmolVlmVideoTemplate =
    "<|im_start|>{% for turn in messages %}"
    "{{ turn.role | capitalize }}{{ ':' if turn.content[0].type == 'image' else ': ' }}"
    "{% for part in turn.content %}{{ part.text if part.type == 'text' else '<image>' }}{% endfor %}"
    "<end_of_utterance>\n{% endfor %}Assistant:";

// Sets the long side, and truncates the short one in proportion. The doubles round as they do in transformers.
template <typename AdjustShort>
Size with_long_side(Size size, int length, const AdjustShort& adjust) {
  const double ratio = static_cast<double>(size.width) / size.height;
  if (size.width >= size.height) return {length, std::max(1, adjust(static_cast<int>(length / ratio)))};
  return {std::max(1, adjust(static_cast<int>(length * ratio))), length};
}

Image crop(const Image& image, int left, int top, int side) {
  Image tile({side, side});
  for (int y = 0; y < side; ++y)
    std::copy_n(image.row(top + y) + left * Image::kChannels, tile.row_bytes(), tile.row(y));
  return tile;
}

// As the num2words package spells a count below 2000: "one hundred and twenty-one".
std::string count_in_words(std::size_t count) {
  constexpr std::array kSmall{"zero",     "one",     "two",     "three",     "four",     "five",    "six",
                              "seven",    "eight",   "nine",    "ten",       "eleven",   "twelve",  "thirteen",
                              "fourteen", "fifteen", "sixteen", "seventeen", "eighteen", "nineteen"};
  constexpr std::array kTens{"twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety"};
  if (count < 20) return kSmall.at(count);
  if (count < 100) return kTens.at(count / 10 - 2) + (count % 10 == 0 ? "" : "-" + count_in_words(count % 10));
  const std::size_t unit = count < 1000 ? 100 : 1000;
  const std::size_t rest = count % unit;
  const std::string words = count_in_words(count / unit) + (unit == 100 ? " hundred" : " thousand");
  return rest == 0 ? words : words + (rest < 100 ? " and " : ", ") + count_in_words(rest);
}

// As Python prints a timedelta.
std::string duration_as_clock(double duration) {
  const auto seconds = static_cast<std::int64_t>(duration);
  const std::int64_t days = seconds / 86'400;
  const std::string clock = fmt::format("{}:{:02}:{:02}", seconds / 3600 % 24, seconds / 60 % 60, seconds % 60);
  return days == 0 ? clock : fmt::format("{} day{}, {}", days, days == 1 ? "" : "s", clock);
}

// The doubles round as they do in transformers, which multiplies the limit by the rate where one would divide.
std::vector<std::int64_t> smolvlm_frames(const Clip& clip, double fps, int max_frames) {
  const auto count = static_cast<int>(std::clamp<double>(std::nearbyint(fps * clip.seconds), 1, max_frames));
  std::int64_t first = 0;
  std::int64_t last = clip.frames - 1;
  if (clip.seconds - 2 > max_frames * fps) {
    const auto from = static_cast<std::int64_t>(clip.fps);
    const auto to = std::min(last, static_cast<std::int64_t>(static_cast<double>(clip.frames) - clip.fps));
    if (from < to) {
      first = from;
      last = to;
    }
  }
  std::vector<std::int64_t> frames = spread_frames(last - first + 1, count, Spacing::truncated, first);
  frames.erase(std::ranges::unique(frames).begin(), frames.end());
  return frames;
}

// A picture is cut into square tiles, and a frame is one. Earlier SmolVLM models are shown video as SmolVLM2 is.
class Idefics3Preprocessor final : public Preprocessor {
 public:
  Idefics3Preprocessor(const ModelFiles& files, const Idefics3Tile& tile, const Config& settings)
      : grid_(static_cast<int>(tile.grid / tile.merge)),
        side_(static_cast<int>(tile.side)),
        long_side_(static_cast<int>(settings.section("size").size("longest_edge", 4 * 364))),
        filter_(resampling_filter(settings, Filter::lanczos)),
        splits_(settings.flag("do_image_splitting", true)),
        has_video_template_(files.config.text("model_type") == "smolvlm") {
    const Config tile_size = settings.section("max_image_size");
    if (tile_size.size("longest_edge", 364) != tile.side) {
      throw tile_size.wrong("longest_edge",
                            fmt::format("the encoder takes tiles of {}; are both from one model?", side_));
    }
    if (long_side_ > kMaxLongSide) throw settings.wrong("size", fmt::format("the limit is {}", kMaxLongSide));

    const Config videos = video_settings(files);
    const Config sampling = videos.section("video_sampling");
    fps_ = sampling.positive("fps", videos.positive("fps", 1));
    max_frames_ = static_cast<int>(sampling.size("max_frames", videos.size("num_frames", 64)));
  }

  [[nodiscard]] std::string_view placeholder() const override { return kImage; }

  [[nodiscard]] MediaLayout lay_out(Size picture, Detail detail) const override {
    MediaLayout layout;
    const auto add_tile = [&](std::string_view tag) {
      layout.markup += fmt::format("{}{}", kAround, tag);
      layout.add_tile(kImage, {grid_, grid_});
    };
    const Size canvas = plan(picture, detail).canvas;
    if (is_split(canvas)) {
      for (int row = 1; row <= canvas.height / side_; ++row) {
        for (int column = 1; column <= canvas.width / side_; ++column)
          add_tile(fmt::format("<row_{}_col_{}>", row, column));
        layout.markup += '\n';
      }
      layout.markup += '\n';
    }
    add_tile("<global-img>");
    layout.markup += kAround;
    return layout;
  }

  [[nodiscard]] std::vector<Image> cut(Image picture, Detail detail) const override {
    const auto [scaled, canvas] = plan(picture.size, detail);
    picture = resize(resize(std::move(picture), scaled, filter_), canvas, filter_);
    std::vector<Image> tiles;
    for (int top = 0; is_split(canvas) && top < canvas.height; top += side_) {
      for (int left = 0; left < canvas.width; left += side_) tiles.push_back(crop(picture, left, top, side_));
    }
    tiles.push_back(resize(std::move(picture), {side_, side_}, filter_));  // the overview comes last
    return tiles;
  }

  // transformers' `<video>` is no special token, so users' text could spell it.
  [[nodiscard]] std::string_view video_placeholder() const override { return kImage; }
  [[nodiscard]] std::optional<std::string_view> video_template() const override {
    return has_video_template_ ? std::optional(kSmolVlmVideoTemplate) : std::nullopt;
  }

  [[nodiscard]] VideoLayout lay_out(const Clip& clip, const FrameChoice& choice, Detail) const override {
    const int max_frames = std::clamp(choice.max_frames.value_or(max_frames_), 1, kMaxVideoFrames);
    VideoLayout layout{.frames = smolvlm_frames(clip, choice.fps.value_or(fps_), max_frames),
                       .frame_size = {side_, side_}};
    const MediaLayout frame = lay_out(clip.size, Detail::low);
    std::string& markup = layout.media.markup;
    markup = fmt::format("You are provided the following series of {} frames from a {} [H:MM:SS] video.\n",
                         count_in_words(layout.frames.size()), duration_as_clock(clip.seconds));
    for (const std::int64_t index : layout.frames) {
      const auto second = static_cast<std::int64_t>(static_cast<double>(index) / clip.fps);
      markup += fmt::format("\nFrame from {:02}:{:02}:{}", second / 60, second % 60, frame.markup);
    }
    markup += "\n\n";
    layout.media.tiles.assign(layout.frames.size(), frame.tiles.front());
    return layout;
  }

  [[nodiscard]] Image fit(Image frame, const VideoLayout& layout) const override {
    const Size scaled = plan(frame.size, Detail::low).scaled;
    frame = resize(std::move(frame), scaled, filter_, Rounding::torchvision);
    return resize(std::move(frame), layout.frame_size, filter_, Rounding::torchvision);
  }

 private:
  // A picture is scaled in proportion, then stretched to a whole number of tiles.
  struct Plan {
    Size scaled;
    Size canvas;
  };

  [[nodiscard]] bool is_split(Size canvas) const { return canvas != Size{side_, side_}; }

  [[nodiscard]] Plan plan(Size picture, Detail detail) const {
    int length = long_side_;
    if (detail == Detail::automatic) {
      const int nearest = (std::max(picture.width, picture.height) + side_ / 2) / side_ * side_;
      if (nearest > side_) length = std::min(length, nearest);
      if (nearest <= side_) detail = Detail::low;
    }
    const Size scaled = with_long_side(picture, length, [](int side) { return side + side % 2; });
    if (detail == Detail::low || !splits_) return {scaled, {side_, side_}};
    const auto whole_tiles = [&](int side) { return std::max(1, (side + side_ - 1) / side_) * side_; };
    return {scaled, with_long_side(scaled, whole_tiles(std::max(scaled.width, scaled.height)), whole_tiles)};
  }

  int grid_;  // tokens along a side
  int side_;
  int long_side_;
  Filter filter_;
  bool splits_;
  bool has_video_template_;
  double fps_ = 0;
  int max_frames_ = 0;
};

}  // namespace

Idefics3Tile::Idefics3Tile(const Config& config)
    : side(config.section("vision_config").size("image_size", 224)),
      patch(config.section("vision_config").size("patch_size", 32)),
      grid(side / patch),
      merge(config.size("scale_factor", 2)) {
  if (side > kMaxLongSide || grid == 0) {
    throw config.section("vision_config")
        .wrong("image_size", fmt::format("must be from {} to {}", patch, kMaxLongSide));
  }
  if (grid % merge != 0) throw config.wrong("scale_factor", fmt::format("must divide the {} patches of a side", grid));
}

std::unique_ptr<Preprocessor> load_idefics3_preprocessor(const ModelFiles& files) {
  return std::make_unique<Idefics3Preprocessor>(files, Idefics3Tile(files.config), image_settings(files.folder));
}

}  // namespace ommat
