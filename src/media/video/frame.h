#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>

#include "base/image.h"
#include "media/colour/colour_space.h"
#include "media/orientation.h"

struct AVFrame;

namespace ommat {

class ColourTransform;
struct VideoTrack;

enum class PixelOrder {
  interleaved,  // height x width x RGB
  planar,       // RGB x height x width
};

// A frame in the decoder's own form. Nothing is converted until it is asked for. All results are upright.
class VideoFrame {
 public:
  VideoFrame();
  ~VideoFrame();
  VideoFrame(const VideoFrame&) = delete;
  VideoFrame& operator=(const VideoFrame&) = delete;

  // The samples as LeRobot gives them. 8-bit RGB, of the track's size or else resized (bilinear, antialiased). `into`
  // has exactly 3 bytes a pixel.
  void write_rgb(std::span<std::uint8_t> into, PixelOrder order, std::optional<Size> resized = {}) const;

  // The first plane's samples as they are stored (0 to 4095 for 12 bits), for depth video. Resizing takes the nearest.
  void write_grey(std::span<std::uint16_t> into, std::optional<Size> resized = {}) const;
  [[nodiscard]] int sample_bits() const;

  // As a player shows it: with square pixels and in sRGB. It has its own size, or else is stretched to the one given.
  [[nodiscard]] Image image(std::optional<Size> stretched = {}) const;

  // A compact copy in the same form, which may outlive the decoder. Any number of threads may convert it at once.
  [[nodiscard]] std::unique_ptr<const VideoFrame> keep() const;
  // The memory that such a copy takes.
  [[nodiscard]] std::size_t kept_bytes() const;

  // For an encoder: as it is stored, and so not upright.
  [[nodiscard]] const AVFrame& raw() const { return *frame_; }

  // For the decoder.
  [[nodiscard]] AVFrame& raw() { return *frame_; }
  void set_track(const VideoTrack& track);

 private:
  [[nodiscard]] Image converted(Size size, const ColourTransform* to_srgb) const;
  [[nodiscard]] bool write_directly(std::uint8_t* into, PixelOrder order, Size size) const;

  AVFrame* frame_;
  Size size_;  // upright
  Orientation orientation_ = Orientation::upright;
  double pixel_aspect_ = 0;  // the container's
  ColourCodes colour_;       // the container's, for frames that state none
};

}  // namespace ommat
