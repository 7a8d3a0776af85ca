#pragma once

#include "base/bytes.h"
#include "base/image.h"

namespace ommat {

// Favours speed over size.
Bytes encode_png(const Image& image);

}  // namespace ommat
