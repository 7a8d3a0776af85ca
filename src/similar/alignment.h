#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

// Finds which part of one picture another shows. Both are squares here, whatever their real shapes.
namespace ommat {

// One channel, slightly blurred so that the way a picture was resampled matters little.
class BlurredPlane {
 public:
  // Takes the mean of the `count` channels from `first` on.
  BlurredPlane(std::span<const std::uint8_t> pixels, int side, int channels = 1, int first = 0, int count = 1);

  [[nodiscard]] int side() const { return side_; }
  [[nodiscard]] float at(int x, int y) const;  // clamped to the edges
  [[nodiscard]] float between(float x, float y) const;

 private:
  int side_;
  std::vector<float> values_;
};

// A part of a picture along one axis, in shares of its side.
struct Extent {
  float start = 0;
  float length = 1;

  // Where the middle of a part's pixel lies in the whole, in pixels.
  [[nodiscard]] float place(int pixel, int side) const {
    return start * static_cast<float>(side) + length * (static_cast<float>(pixel) + 0.5F) - 0.5F;
  }
};

struct Alignment {
  Extent x, y;
  float error = 0;  // the root mean square of the differences
};

// Improves a guess by Gauss-Newton steps (Lucas-Kanade). The result lies within `whole`, and is a slight crop at most.
Alignment align(const BlurredPlane& whole, const BlurredPlane& part, Alignment guess);

}  // namespace ommat
