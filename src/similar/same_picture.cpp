#include "similar/same_picture.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <utility>
#include <vector>

#include "resize/resize.h"
#include "similar/alignment.h"

namespace ommat {
namespace {

constexpr int kAlignedSide = 256;
constexpr int kComparedBlock = 4;
constexpr int kColours = Image::kChannels;

// These bounds let through copies down to a quarter of the size, and JPEG quality 20. Levels run to 255.
constexpr float kMaxSketchError = 20;
constexpr float kMaxNoise = 0.3F;  // a share of the contrast
constexpr float kFlatContrast = 6;

Image square_of(Image picture, int side) { return resize(std::move(picture), {side, side}, Filter::bilinear); }

BlurredPlane grey_plane(const Image& square) { return {square.pixels, square.size.width, kColours, 0, kColours}; }

// The search can end in a local minimum, so it starts from several crops.
Alignment align_afresh(const BlurredPlane& whole, const BlurredPlane& part) {
  Alignment best = align(whole, part, {});
  for (const auto& [x, y] : {std::pair{0.1F, 0.1F}, {0.0F, 0.0F}, {0.2F, 0.0F}, {0.0F, 0.2F}, {0.2F, 0.2F}}) {
    if (best.error < 1) break;
    const Alignment other = align(whole, part, {{x, 0.8F}, {y, 0.8F}});
    if (other.error < best.error) best = other;
  }
  return best;
}

// A match that needs both a crop and a stretch is more likely another object of a similar shape.
bool keeps_proportions(const Alignment& found, Size whole, Size part) {
  if (found.x.length > 0.98F && found.y.length > 0.98F) return true;
  const auto aspect = [](Size size) { return static_cast<float>(size.width) / static_cast<float>(size.height); };
  return std::abs(std::log(aspect(whole) * found.x.length / found.y.length / aspect(part))) < 0.05F;
}

struct BlockDifference {
  float difference = 0;
  float contrast = kFlatContrast;
};

std::vector<BlockDifference> compare_blocks(const BlurredPlane& whole, const BlurredPlane& part,
                                            const Alignment& found) {
  const int side = part.side();
  const int across = side / kComparedBlock;
  constexpr float kShare = 1.0F / (kComparedBlock * kComparedBlock);
  std::vector<BlockDifference> blocks(static_cast<std::size_t>(across) * across);
  // A crop's rim was blurred without the pixels beyond it.
  for (int y = 1; y + 1 < side; ++y) {
    for (int x = 1; x + 1 < side; ++x) {
      BlockDifference& block = blocks[y / kComparedBlock * across + x / kComparedBlock];
      const float expected = whole.between(found.x.place(x, side), found.y.place(y, side));
      block.difference += kShare * std::abs(part.at(x, y) - expected);
      block.contrast +=
          kShare * (std::abs(part.at(x + 1, y) - part.at(x - 1, y)) + std::abs(part.at(x, y + 1) - part.at(x, y - 1))) /
          2;
    }
  }
  return blocks;
}

// A copy differs slightly everywhere, in proportion to the local contrast. Another picture differs strongly somewhere.
bool differs_only_by_noise(const std::vector<BlockDifference>& blocks) {
  float difference = 0;
  float contrast = 0;
  for (const BlockDifference& block : blocks) {
    difference += block.difference * block.contrast;
    contrast += block.contrast * block.contrast;
  }
  const float noise = difference / contrast;
  return noise <= kMaxNoise && std::ranges::all_of(blocks, [noise](const BlockDifference& block) {
           return block.difference <= 3 + 5 * noise * block.contrast;
         });
}

bool is_part_of(const Thumbnail& whole, const Thumbnail& part) {
  const int finest = std::min(whole.square.size.width, part.square.size.width);
  const int aligned = std::min(finest, kAlignedSide);
  Alignment found;
  for (int side = Sketch::kSide; side <= aligned; side *= 2) {
    const BlurredPlane outer = grey_plane(square_of(whole.square, side));
    const BlurredPlane inner = grey_plane(square_of(part.square, side));
    found = side == Sketch::kSide ? align_afresh(outer, inner) : align(outer, inner, found);
    if (found.error > kMaxSketchError) return false;
  }
  if (!keeps_proportions(found, whole.original, part.original)) return false;
  const auto agrees_at = [&](int side) {
    const auto grey = [side](const Thumbnail& of) { return grey_plane(square_of(of.square, side)); };
    return differs_only_by_noise(compare_blocks(grey(whole), grey(part), found));
  };
  if (!agrees_at(aligned)) return false;

  // Codecs keep colour coarsely.
  const int coarse = std::max(Sketch::kSide, aligned / 4);
  const Image outer = square_of(whole.square, coarse);
  const Image inner = square_of(part.square, coarse);
  for (int colour = 0; colour < kColours; ++colour) {
    for (const BlockDifference& block :
         compare_blocks({outer.pixels, coarse, kColours, colour}, {inner.pixels, coarse, kColours, colour}, found)) {
      if (block.difference > 10 + block.contrast / 4) return false;
    }
  }
  return finest == aligned || agrees_at(finest);
}

int thumbnail_side(Size picture) {
  const auto shorter = static_cast<unsigned>(std::min(picture.width, picture.height));
  return std::clamp(static_cast<int>(std::bit_floor(shorter)), Sketch::kSide, Thumbnail::kMaxSide);
}

}  // namespace

Sketch::Sketch(Image picture) : original(picture.size) {
  const Image square = square_of(std::move(picture), kSide);
  for (std::size_t i = 0; i < grey.size(); ++i) {
    const std::uint8_t* pixel = &square.pixels[i * kColours];
    grey[i] = static_cast<std::uint8_t>((pixel[0] + pixel[1] + pixel[2] + 1) / kColours);
  }
}

bool may_be_same_picture(const Sketch& a, const Sketch& b) {
  const BlurredPlane first(a.grey, Sketch::kSide);
  const BlurredPlane second(b.grey, Sketch::kSide);
  return align_afresh(first, second).error <= kMaxSketchError || align_afresh(second, first).error <= kMaxSketchError;
}

Thumbnail::Thumbnail(Image picture)
    : original(picture.size), square(square_of(std::move(picture), thumbnail_side(original))) {}

bool is_same_picture(const Thumbnail& a, const Thumbnail& b) {
  return a.square.pixels == b.square.pixels || is_part_of(a, b) || is_part_of(b, a);
}

}  // namespace ommat
