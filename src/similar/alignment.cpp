#include "similar/alignment.h"

#include <Eigen/Cholesky>
#include <algorithm>
#include <cmath>
#include <limits>

namespace ommat {
namespace {

constexpr float kLeastKeptShare = 0.7F;
constexpr int kMaxAlignmentSteps = 12;

Extent moved(Extent extent, float start, float length) {
  extent.length = std::clamp(extent.length + length, kLeastKeptShare, 1.0F);
  extent.start = std::clamp(extent.start + start, 0.0F, 1 - extent.length);
  return extent;
}

}  // namespace

BlurredPlane::BlurredPlane(std::span<const std::uint8_t> pixels, int side, int channels, int first, int count)
    : side_(side), values_(pixels.size() / channels) {
  for (std::size_t i = 0; i < values_.size(); ++i) {
    for (int c = first; c < first + count; ++c) values_[i] += static_cast<float>(pixels[i * channels + c]);
    values_[i] /= static_cast<float>(count);
  }
  // Each pass blurs the rows and transposes.
  std::vector<float> blurred(values_.size());
  for (int pass = 0; pass < 2; ++pass, values_.swap(blurred)) {
    for (int y = 0; y < side; ++y) {
      for (int x = 0; x < side; ++x) blurred[x * side + y] = (at(x - 1, y) + 2 * at(x, y) + at(x + 1, y)) / 4;
    }
  }
}

float BlurredPlane::at(int x, int y) const {
  return values_[std::clamp(y, 0, side_ - 1) * side_ + std::clamp(x, 0, side_ - 1)];
}

float BlurredPlane::between(float x, float y) const {
  // A place is never a whole pixel outside, so this rounds down.
  const int left = static_cast<int>(x + 1) - 1;
  const int top = static_cast<int>(y + 1) - 1;
  const auto along = [&](int row) {
    return at(left, row) + (at(left + 1, row) - at(left, row)) * (x - static_cast<float>(left));
  };
  return along(top) + (along(top + 1) - along(top)) * (y - static_cast<float>(top));
}

Alignment align(const BlurredPlane& whole, const BlurredPlane& part, Alignment guess) {
  const int side = part.side();
  const auto pixels = static_cast<float>(side);
  Alignment best{.error = std::numeric_limits<float>::max()};
  for (int step = 0; step < kMaxAlignmentSteps; ++step) {
    // Damping keeps a featureless picture where it is.
    Eigen::Matrix4f hessian = Eigen::Matrix4f::Identity() * pixels * pixels;
    Eigen::Vector4f gradient = Eigen::Vector4f::Zero();
    float squares = 0;
    for (int y = 0; y < side; ++y) {
      for (int x = 0; x < side; ++x) {
        const float difference = part.at(x, y) - whole.between(guess.x.place(x, side), guess.y.place(y, side));
        // The part's slopes stand in for the whole's, which they equal once the two are aligned.
        const float across = (part.at(x + 1, y) - part.at(x - 1, y)) / 2 / guess.x.length;
        const float down = (part.at(x, y + 1) - part.at(x, y - 1)) / 2 / guess.y.length;
        const Eigen::Vector4f slopes(across * pixels, across * (static_cast<float>(x) + 0.5F), down * pixels,
                                     down * (static_cast<float>(y) + 0.5F));
        hessian += slopes * slopes.transpose();
        gradient += slopes * difference;
        squares += difference * difference;
      }
    }
    guess.error = std::sqrt(squares) / pixels;
    const bool has_settled = guess.error >= 0.99F * best.error;
    if (guess.error < best.error) best = guess;
    if (has_settled) break;
    const Eigen::Vector4f change = hessian.llt().solve(gradient);
    guess = {moved(guess.x, change[0], change[1]), moved(guess.y, change[2], change[3])};
  }
  return best;
}

}  // namespace ommat
