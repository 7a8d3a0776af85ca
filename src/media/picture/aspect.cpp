#include "media/picture/aspect.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <vector>

namespace ommat {
namespace {

// The two stored rows or columns between which a new one lies.
struct Neighbours {
  std::size_t before;
  std::size_t after;
  float share_of_after;
};

std::vector<Neighbours> neighbours_along(int stored, int shown) {
  std::vector<Neighbours> all;
  all.reserve(static_cast<std::size_t>(shown));
  for (int i = 0; i < shown; ++i) {
    const double centre = std::clamp((i + 0.5) * stored / shown - 0.5, 0.0, stored - 1.0);
    all.push_back({static_cast<std::size_t>(centre), static_cast<std::size_t>(std::ceil(centre)),
                   static_cast<float>(centre - std::floor(centre))});
  }
  return all;
}

}  // namespace

Size square_size(Size stored, double pixel_aspect) {
  const double factor = std::max(pixel_aspect, 1 / pixel_aspect);
  if (!(factor > 1.01 && factor <= 16)) return stored;  // so written that it holds for what is not a number too
  int& side = pixel_aspect > 1 ? stored.width : stored.height;
  side = static_cast<int>(std::min<double>(std::round(side * factor), std::numeric_limits<int>::max()));
  return stored;
}

Image stretched(const Image& image, Size size) {
  const std::vector<Neighbours> columns = neighbours_along(image.size.width, size.width);
  Image result(size);
  std::uint8_t* out = result.pixels.data();
  for (const Neighbours& row : neighbours_along(image.size.height, size.height)) {
    for (const Neighbours& column : columns) {
      const auto across = [&](const std::uint8_t* in) {
        return std::lerp(static_cast<float>(in[column.before * Image::kChannels]),
                         static_cast<float>(in[column.after * Image::kChannels]), column.share_of_after);
      };
      for (std::size_t c = 0; c < Image::kChannels; ++c) {
        const float level =
            std::lerp(across(image.row(row.before) + c), across(image.row(row.after) + c), row.share_of_after);
        *out++ = static_cast<std::uint8_t>(std::lrint(level));
      }
    }
  }
  return result;
}

}  // namespace ommat
