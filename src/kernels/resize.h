#pragma once

#include "base/image.h"

namespace ommat {

// Numbered as in Pillow, and so in preprocessor_config.json.
enum class Filter { lanczos = 1, bilinear = 2, bicubic = 3 };

// Equals Pillow's Image.resize to the byte.
Image resize(Image image, Size size, Filter filter);

}  // namespace ommat
