#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "lerobot/metadata.h"

namespace ommat {

class VideoIndex;

// The frames of a video file from `first` up to, but without, `end`.
struct FrameRange {
  std::int64_t first = 0;
  std::int64_t end = 0;
};

struct FrameMatch {
  std::vector<std::int64_t> frames;  // one a row
  bool is_paired = false;            // a clock started late, so rows and frames were paired in order
};

// Finds the frames of one episode of `length` rows in one camera's file. `where` names all three in an error.
class FrameMatcher {
 public:
  FrameMatcher(const VideoIndex& video, const VideoPlace& place, std::int64_t length, double fps,
               std::string_view where);

  // The frames that may be this episode's, which is known before its rows are. It is never empty.
  [[nodiscard]] FrameRange window() const { return window_; }

  // Gives each row the frame that is shown within half a frame period of its time, or throws.
  [[nodiscard]] FrameMatch match(std::span<const double> timestamps) const;

 private:
  [[nodiscard]] bool is_near(std::int64_t frame, double seconds) const;
  [[nodiscard]] bool pairs_in_order(std::span<const double> timestamps) const;

  const VideoIndex& video_;
  const VideoPlace& place_;
  double period_;
  std::string_view where_;
  FrameRange window_;
};

}  // namespace ommat
