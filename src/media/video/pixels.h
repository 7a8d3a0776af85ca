#pragma once

#include <memory>

#include "media/video/frame.h"
#include "media/video/index.h"

struct AVFrame;

namespace ommat {

// Owns one of FFmpeg's frames, and turns it into pixels.
class DecodedFrame final : public VideoFrame {
 public:
  DecodedFrame();
  ~DecodedFrame() override;
  DecodedFrame(const DecodedFrame&) = delete;
  DecodedFrame& operator=(const DecodedFrame&) = delete;

  [[nodiscard]] AVFrame& raw() const { return *frame_; }
  void belong_to(const VideoTrack& track);

  void write_rgb(std::span<std::uint8_t> into, PixelOrder order, std::optional<Size> resized) const override;
  void write_grey(std::span<std::uint16_t> into, std::optional<Size> resized) const override;
  [[nodiscard]] Image image() const override;
  [[nodiscard]] std::unique_ptr<const VideoFrame> keep() const override;
  [[nodiscard]] std::size_t kept_bytes() const override;

 private:
  [[nodiscard]] Image image(Size size) const;
  [[nodiscard]] bool write_directly(std::uint8_t* into, PixelOrder order, Size size) const;

  AVFrame* frame_;
  Size size_;  // upright
  Orientation orientation_ = Orientation::upright;
};

}  // namespace ommat
