#pragma once

#include <optional>
#include <string_view>

#include "media/picture.h"

namespace ommat {

// A file that ends within a signature counts as that format, so that it is called truncated.
std::optional<PictureFormat> sniff_picture(ByteView bytes);

// What bytes that are no picture look like, as a clause: "this is a PDF document".
std::string_view describe_other(ByteView bytes);

}  // namespace ommat
