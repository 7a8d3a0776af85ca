#include "media/picture/deep.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <vector>

#include "base/notice.h"
#include "media/picture/codecs.h"

namespace ommat {
namespace {

class WideningSink final : public PatchSink {
 public:
  explicit WideningSink(const std::function<void(const SampleRow&)>& visit) : visit_(visit) {}

  void draw(int x, int y, const Patch& patch) override {
    for (int row = 0; row < patch.size.height; ++row) visit_({x, y + row, as_doubles(patch, row), patch.layout});
  }

 private:
  std::span<const double> as_doubles(const Patch& patch, int y) {
    if (patch.type == SampleType::f64) return patch.row<double>(y);
    const auto widen = [this](auto row) { widened_.assign(row.begin(), row.end()); };
    patch.type == SampleType::f32 ? widen(patch.row<float>(y)) : widen(patch.row<std::uint16_t>(y));
    return widened_;
  }

  const std::function<void(const SampleRow&)>& visit_;
  std::vector<double> widened_;
};

// The samples that are shown as black and as white.
struct Levels {
  double black = 0;
  double white = 1;

  bool operator==(const Levels&) const = default;
};

bool is_measured(double sample, const DeepFormat& format) { return std::isfinite(sample) && sample != format.no_data; }

// Finds the levels at which a picture can be seen; docs/pictures.md has the rules as a table.
class Exposure {
 public:
  Exposure(const DeepFormat& format, bool is_grey) : format_(format), is_grey_(is_grey) {}

  void add(const SampleRow& row) {
    // Instruments mark dead pixels, and depth that is out of reach, with the highest number.
    const double saturated = is_grey_ && !format_.is_floating ? format_.full_scale : std::nan("");
    for (std::size_t pixel = 0; pixel < row.samples.size(); pixel += samples_per_pixel(row.layout)) {
      for (const double sample : row.samples.subspan(pixel, is_grey_ ? 1 : 3)) {
        if (!is_measured(sample, format_) || sample == saturated) continue;
        low_ = std::min(low_, sample);
        high_ = std::max(high_, sample);
        ++count_;
        if (sample < 0 || sample > format_.full_scale) ++beyond_scale_;
      }
    }
  }

  [[nodiscard]] Levels levels() const {
    if (low_ >= high_) return {0, format_.full_scale};
    const std::optional<double> white = format_.is_floating ? white_of_floats() : white_of_integers();
    // A faint signal on a large offset, as from a thermal camera. Blank paper is as flat, and stays white.
    const bool is_flat = white && is_grey_ && high_ - low_ < *white / 16 &&
                         (high_ < 0.8 * format_.full_scale || *white != format_.full_scale);
    return white && !is_flat ? Levels{0, *white} : Levels{low_, high_};
  }

 private:
  [[nodiscard]] std::optional<double> white_of_integers() const {
    if (low_ < 0) return std::nullopt;
    if (high_ >= format_.full_scale / 4) return format_.full_scale;
    return std::ldexp(1, static_cast<int>(std::bit_width(static_cast<std::uint64_t>(high_)))) - 1;
  }

  // Resampling overshoots a little, and highlights may be brighter than white.
  [[nodiscard]] std::optional<double> white_of_floats() const {
    if (beyond_scale_ <= count_ / 100 && high_ >= 0.25) return 1;
    return low_ >= 0 && high_ >= 64 && high_ <= 255 ? std::optional(255.0) : std::nullopt;
  }

  const DeepFormat& format_;
  bool is_grey_;
  double low_ = std::numeric_limits<double>::infinity();
  double high_ = -std::numeric_limits<double>::infinity();
  std::uint64_t count_ = 0;
  std::uint64_t beyond_scale_ = 0;
};

// Colours are converted while they have 16 bits: a linear or HDR picture has too few shades of dark in 8.
class DeepCanvas {
 public:
  DeepCanvas(const PictureHeader& header, const ColourTransform* to_srgb, Levels levels)
      : format_(*header.deep), levels_(levels), to_srgb_(to_srgb), canvas_(header.size, header.orientation) {}

  void draw(const SampleRow& row) {
    const std::size_t step = samples_per_pixel(row.layout);
    const std::size_t width = row.samples.size() / step;
    const std::size_t colours = row.layout == Layout::cmyk ? 4 : 3;
    const bool has_alpha = step > colours;
    const bool unmultiplies = to_srgb_ != nullptr && row.layout == Layout::premultiplied_rgba;

    words_.resize(width * colours);
    for (std::size_t x = 0; x < width; ++x) {
      const double* pixel = &row.samples[x * step];
      const double gain = unmultiplies ? format_.full_scale / pixel[3] : 1;
      for (std::size_t c = 0; c < colours; ++c) words_[x * colours + c] = to_word(brightness(pixel[c] * gain));
    }
    bytes_.resize(width * step);
    if (to_srgb_ != nullptr) {
      to_srgb_->apply(words_, bytes_.data());
    } else {
      std::ranges::transform(words_, bytes_.begin(), [](std::uint16_t word) { return word >> 8; });
    }
    // From the right, so that each pixel moves before it is overwritten.
    for (std::size_t x = width; has_alpha && x-- > 0;) {
      bytes_[4 * x + 3] = static_cast<std::uint8_t>(to_word(row.samples[4 * x + 3] / format_.full_scale) >> 8);
      for (std::size_t c = 3; c-- > 0;) bytes_[4 * x + c] = bytes_[3 * x + c];
    }
    const Layout converted = has_alpha ? Layout::rgba : Layout::rgb;
    const Layout layout = to_srgb_ != nullptr ? converted : row.layout;
    canvas_.draw(row.x, row.y, {bytes_.data(), {static_cast<int>(width), 1}, bytes_.size(), layout});
  }

  Image finish() { return canvas_.finish(); }

 private:
  [[nodiscard]] double brightness(double sample) const {
    if (!is_measured(sample, format_)) return 0;
    const double share = (sample - levels_.black) / (levels_.white - levels_.black);
    return format_.is_inverted ? 1 - share : share;
  }

  static std::uint16_t to_word(double share) {
    return share > 0 ? static_cast<std::uint16_t>(std::min(share * 65'535 + 0.5, 65'535.0)) : 0;
  }

  const DeepFormat& format_;
  Levels levels_;
  const ColourTransform* to_srgb_;
  Canvas canvas_;
  std::vector<std::uint16_t> words_;
  Bytes bytes_;
};

}  // namespace

void for_each_sample_row(const PatchSource& decode, const std::function<void(const SampleRow&)>& visit) {
  WideningSink sink(visit);
  decode(sink);
}

Image draw_deep(const PictureHeader& header, const ColourTransform* to_srgb, const PatchSource& decode) {
  const DeepFormat& format = *header.deep;
  const Levels nominal{0, format.full_scale};
  const bool is_measuring = format.may_be_scaled && header.colour.model != ColourModel::cmyk;
  Exposure exposure(format, header.colour.model == ColourModel::grey);
  {
    DeepCanvas canvas(header, to_srgb, nominal);
    for_each_sample_row(decode, [&](const SampleRow& row) {
      if (is_measuring) exposure.add(row);
      canvas.draw(row);
    });
    if (exposure.levels() == nominal) return canvas.finish();
  }
  raise_notice(format.is_floating ? "floating-point pictures were scaled to be seen"
                                  : "pictures that use little of their range of values were scaled to be seen");
  DeepCanvas canvas(header, to_srgb, exposure.levels());
  for_each_sample_row(decode, [&](const SampleRow& row) { canvas.draw(row); });
  return canvas.finish();
}

}  // namespace ommat
