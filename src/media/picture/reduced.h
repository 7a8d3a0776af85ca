#pragma once

#include <string_view>

#include "base/bytes.h"
#include "base/image.h"

namespace ommat {

// decode_picture() for a picture that is about to be shrunk. A JPEG comes at a half, a quarter or an eighth of its
// size, which is quicker, if both sides divide evenly and keep `least_side` pixels.
Image decode_reduced_picture(ByteView bytes, std::string_view name, int least_side);

}  // namespace ommat
