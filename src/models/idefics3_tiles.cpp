#include "models/idefics3_tiles.h"

#include <algorithm>

#include "models/idefics3_video.h"
#include "models/pixels.h"

namespace ommat {
namespace {

constexpr int kMaxLongSide = 4096;
constexpr std::string_view kImage = "<image>";
constexpr std::string_view kAround = "<fake_token_around_image>";

// Sets the long side, and truncates the short one in proportion. The doubles round as they do in the oracle.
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

class Idefics3Preprocessor final : public Preprocessor {
 public:
  Idefics3Preprocessor(const Idefics3Tile& tile, const Config& settings, const SmolVlmVideo& video)
      : tokens_(tile.tokens()),
        grid_(static_cast<int>(tile.grid / tile.merge)),
        side_(static_cast<int>(tile.side)),
        long_side_(static_cast<int>(settings.section("size").size("longest_edge", 4 * 364))),
        filter_(resampling_filter(settings, Filter::lanczos)),
        splits_(settings.flag("do_image_splitting", true)),
        video_(video) {
    const Config tile_size = settings.section("max_image_size");
    if (tile_size.size("longest_edge", 364) != tile.side) {
      throw tile_size.wrong("longest_edge",
                            fmt::format("the encoder takes tiles of {}; are both from one model?", side_));
    }
    if (long_side_ > kMaxLongSide) throw settings.wrong("size", fmt::format("the limit is {}", kMaxLongSide));
  }

  [[nodiscard]] std::string_view placeholder() const override { return kImage; }
  [[nodiscard]] std::string_view media_token() const override { return kImage; }

  [[nodiscard]] MediaLayout lay_out(Size picture, Detail detail) const override {
    MediaLayout layout;
    const auto add_tile = [&](std::string_view tag) {
      layout.markup += fmt::format("{}{}", kAround, tag);
      for (std::size_t i = 0; i < tokens_; ++i) layout.markup += kImage;
      layout.tiles.push_back({grid_, grid_});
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

  // The oracle's `<video>` is no special token, so users' text could spell it.
  [[nodiscard]] std::string_view video_placeholder() const override { return kImage; }
  [[nodiscard]] std::optional<std::string_view> video_template() const override { return video_.chat_template(); }

  [[nodiscard]] VideoLayout lay_out(const Clip& clip, const FrameChoice& choice, Detail) const override {
    return video_.lay_out(clip, choice, lay_out(clip.size, Detail::low), {side_, side_});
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

  std::size_t tokens_;
  int grid_;  // tokens along a side
  int side_;
  int long_side_;
  Filter filter_;
  bool splits_;
  SmolVlmVideo video_;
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
  return std::make_unique<Idefics3Preprocessor>(Idefics3Tile(files.config), image_settings(files.folder),
                                                SmolVlmVideo(files));
}

}  // namespace ommat
