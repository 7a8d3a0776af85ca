#pragma once

#include "base/image.h"

namespace ommat {

// A stretch of one axis, in pixels, which need not be whole.
struct PixelSpan {
  double begin = 0;
  double end = 0;
};

// A picture that was decoded at a fraction of its size. Where that does not divide a side, the picture ends inside the
// image's first or last pixel.
struct ReducedImage {
  Image image;
  PixelSpan across;
  PixelSpan down;
};

}  // namespace ommat
