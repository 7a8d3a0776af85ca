#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "base/byte_source.h"
#include "base/image.h"
#include "lerobot/column.h"

namespace ommat {

class VideoFrame;

// 3 x height x width bytes, or for depth as many floats as it has pixels.
inline std::size_t frame_bytes(Size size, bool is_depth) {
  return static_cast<std::size_t>(size.width) * static_cast<std::size_t>(size.height) *
         (is_depth ? sizeof(float) : Image::kChannels);
}

// Where a row's frame_bytes() are to be written.
struct FrameTarget {
  std::int64_t row = 0;
  std::uint8_t* planes = nullptr;
};

// An episode's part of a video file, in seconds from that file's first frame. `end` is exclusive.
struct VideoSpan {
  std::string name;
  SharedSource file;  // all of it
  double start = 0;
  double end = 0;
};

// One camera's frames of one episode. Any number of threads may decode at once.
class CameraFrames {
 public:
  using OnFrame = std::function<void(std::size_t place, const VideoFrame& frame)>;

  virtual ~CameraFrames() = default;

  [[nodiscard]] virtual Size size() const = 0;
  // Grey pictures of over 8 bits are depth, though their camera may not be flagged.
  [[nodiscard]] virtual bool is_depth() const = 0;

  // Channels first, at `size`. Rows may come in any order and repeat: each GOP is decoded once.
  virtual void decode(std::span<const FrameTarget> targets, Size size) const = 0;

  // Interleaved and at their own size, in the order of `rows`; also in one pass.
  [[nodiscard]] virtual std::vector<Image> images(std::span<const std::int64_t> rows) const = 0;

  // For a video only: the memory that images() takes, besides the images of its other rows.
  [[nodiscard]] virtual std::uint64_t working_bytes() const { return 0; }

  // The most frames that must be decoded to get one. Pictures have 1.
  [[nodiscard]] virtual std::int64_t longest_gop() const = 0;

  // Rows of one GOP get the same number, and are best decoded together.
  [[nodiscard]] virtual std::int64_t gop_of(std::int64_t row) const = 0;

  // For a video only: the frames of `rows`, which never decrease, unconverted; and their conversion, as in decode().
  virtual void visit(std::span<const std::int64_t> rows, const OnFrame& on_frame, const std::stop_token& stop) const;
  virtual void convert(const VideoFrame& frame, Size size, std::uint8_t* planes) const;

  // The first is for a video. The second is for pictures, and gives a row's PNG or JPEG file.
  [[nodiscard]] virtual std::optional<VideoSpan> video() const { return std::nullopt; }
  [[nodiscard]] virtual ByteView picture(std::int64_t /*row*/) const { return {}; }
};

// One episode, whole and checked. It never changes.
class Episode {
 public:
  [[nodiscard]] std::int64_t length() const { return static_cast<std::int64_t>(timestamps.size()); }
  [[nodiscard]] const Column* find(std::string_view name) const;
  [[nodiscard]] const std::string& task(std::int64_t row) const { return *tasks[static_cast<std::size_t>(row)]; }

  // Of `index`, `frame_index` or `task_index`, which every episode has.
  [[nodiscard]] std::int64_t integer(std::string_view name, std::int64_t row) const;

  std::int64_t index = 0;
  std::vector<Column> columns;     // all but the cameras
  std::vector<double> timestamps;  // as stored, which the column's float32 may not hold
  std::vector<std::shared_ptr<const std::string>> tasks;
  std::vector<std::unique_ptr<const CameraFrames>> cameras;  // as in Dataset::cameras()
};

}  // namespace ommat
