#pragma once

#include <cstdint>
#include <optional>

#include "base/image.h"

namespace ommat {

inline constexpr int kMaxVideoFrames = 1024;  // that a model sees of one video

// Which part of a video a model sees, and how densely. What is absent is the model's own choice.
struct FrameChoice {
  std::optional<double> fps;
  std::optional<int> max_frames;
  std::optional<double> start;  // in seconds from the first frame
  std::optional<double> end;    // exclusive
};

// The part of a video between a FrameChoice's start and end. Its frames count from 0, in the order shown.
struct Clip {
  Size size;  // upright
  std::int64_t frames = 0;
  double fps = 0;
  double seconds = 0;
};

}  // namespace ommat
