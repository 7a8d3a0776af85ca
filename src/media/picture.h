#pragma once

#include <cstdint>
#include <string_view>

#include "base/bytes.h"
#include "base/image.h"

namespace ommat {

enum class PictureFormat { jpeg, png, webp, gif, tiff, bmp, avif, heic };

inline constexpr std::int64_t kMaxPicturePixels = 200'000'000;
inline constexpr int kMaxPictureSide = 65'535;

struct PictureInfo {
  PictureFormat format;
  Size size;  // upright
  int frames;
};

// "JPEG", "WebP".
std::string_view format_name(PictureFormat format);

// Reads headers only, and enforces the limits. `name` says in an error whose bytes they are.
PictureInfo probe_picture(ByteView bytes, std::string_view name);

// The first frame or primary image: upright, in 8 bits and laid on white. Its size is the one that the probe gives.
Image decode_picture(ByteView bytes, std::string_view name);

}  // namespace ommat
