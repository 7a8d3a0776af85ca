#pragma once

#include "base/image.h"

namespace ommat {

inline std::size_t pixels_in(Size size) {
  return static_cast<std::size_t>(size.width) * static_cast<std::size_t>(size.height);
}

// Writes the image channels first: [3, height, width].
inline void split_channels(const Image& image, std::uint8_t* planes) {
  const std::size_t count = pixels_in(image.size);
  const std::uint8_t* from = image.pixels.data();
  for (std::size_t i = 0; i < count; ++i) {
    for (std::size_t channel = 0; channel < Image::kChannels; ++channel) planes[channel * count + i] = *from++;
  }
}

}  // namespace ommat
