#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>

#include "base/image.h"

namespace ommat {

enum class PixelOrder {
  interleaved,  // height x width x RGB
  planar,       // RGB x height x width
};

// A frame in the decoder's own form. Nothing is converted until it is asked for. All results are upright.
class VideoFrame {
 public:
  virtual ~VideoFrame() = default;

  // 8-bit RGB, of the track's size or else resized (bilinear, antialiased). `into` has exactly 3 bytes a pixel.
  virtual void write_rgb(std::span<std::uint8_t> into, PixelOrder order, std::optional<Size> resized = {}) const = 0;

  // The first plane's samples as they are stored (0 to 4095 for 12 bits), for depth video. Resizing takes the nearest.
  virtual void write_grey(std::span<std::uint16_t> into, std::optional<Size> resized = {}) const = 0;

  [[nodiscard]] virtual Image image() const = 0;

  // A compact copy in the same form, which may outlive the decoder. Any number of threads may convert it at once.
  [[nodiscard]] virtual std::unique_ptr<const VideoFrame> keep() const = 0;
  // What a kept frame holds.
  [[nodiscard]] virtual std::size_t kept_bytes() const = 0;
};

}  // namespace ommat
