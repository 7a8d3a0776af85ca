#pragma once

#include "base/bytes.h"
#include "base/image.h"

namespace ommat {

// Baseline, with colour at half the resolution. `quality` is from 1 to 100.
Bytes encode_jpeg(const Image& image, int quality);

}  // namespace ommat
