#pragma once

#include "base/image.h"

namespace ommat {

// Numbered as in Pillow, and so in preprocessor_config.json.
enum class Filter { lanczos = 1, bilinear = 2, bicubic = 3 };

// Whose result to equal, to the byte. transformers resizes the frames of a video only with torchvision.
enum class Rounding { pillow, torchvision };

Image resize(Image image, Size size, Filter filter, Rounding rounding = Rounding::pillow);

}  // namespace ommat
