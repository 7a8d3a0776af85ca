#include "lerobot/camera_frames.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <functional>
#include <map>
#include <utility>

#include "media/picture/picture.h"
#include "media/planes.h"
#include "media/video/decoder.h"
#include "resize/resize.h"
#include "storage/range_reader.h"

namespace ommat {
namespace {

constexpr int kDepthBits = 12;

// Each row once, in rising order, with the places in the list that ask for it.
struct RowsInOrder {
  template <typename List, typename RowOf = std::identity>
  explicit RowsInOrder(const List& list, RowOf row_of = {}) {
    for (std::size_t place = 0; place < list.size(); ++place) places[std::invoke(row_of, list[place])].push_back(place);
    for (const auto& [row, asking] : places) rows.push_back(row);
  }

  std::vector<std::int64_t> rows;
  std::map<std::int64_t, std::vector<std::size_t>> places;  // by row
};

void copy_from_first(std::span<const FrameTarget> targets, std::span<const std::size_t> places, std::size_t bytes) {
  for (const std::size_t place : places.subspan(1)) {
    std::memcpy(targets[place].planes, targets[places[0]].planes, bytes);
  }
}

// For each 12-bit code, in float32 as LeRobot computes it.
std::vector<float> millimetres_of_codes(const DepthScale& scale) {
  constexpr std::size_t kLastCode = (1 << kDepthBits) - 1;
  const double low = scale.is_logarithmic ? std::log(scale.least + scale.shift) : scale.least;
  const double high = scale.is_logarithmic ? std::log(scale.most + scale.shift) : scale.most;
  std::vector<float> millimetres(kLastCode + 1);
  for (std::size_t code = 0; code <= kLastCode; ++code) {
    float metres = static_cast<float>(code) * static_cast<float>((high - low) / kLastCode) + static_cast<float>(low);
    if (scale.is_logarithmic) metres = std::exp(metres) - static_cast<float>(scale.shift);
    metres = std::min(std::max(metres, static_cast<float>(scale.least)), static_cast<float>(scale.most));
    millimetres[code] = std::clamp(std::nearbyint(metres * 1000), 0.0F, 65'535.0F);
  }
  return millimetres;
}

class VideoFrames final : public CameraFrames {
 public:
  explicit VideoFrames(EpisodeVideo video) : video_(std::move(video)), index_(*video_.index) {
    if (video_.depth) millimetres_ = millimetres_of_codes(*video_.depth);
    for (const std::int64_t frame : video_.frames) {
      longest_gop_ = std::max(longest_gop_, index_.packet_of(frame) - index_.start_of(frame) + 1);
    }
  }

  [[nodiscard]] Size size() const override { return index_.track().size; }
  [[nodiscard]] bool is_depth() const override { return video_.depth.has_value(); }
  [[nodiscard]] std::uint64_t working_bytes() const override { return decoder_and_image_bytes(index_.track()); }
  [[nodiscard]] std::int64_t longest_gop() const override { return static_cast<std::int64_t>(longest_gop_); }
  [[nodiscard]] std::int64_t gop_of(std::int64_t row) const override { return index_.keyframe_of(frame_of(row)); }

  void visit(std::span<const std::int64_t> rows, const OnFrame& on_frame, const std::stop_token& stop) const override {
    std::vector<std::int64_t> frames(rows.size());
    std::ranges::transform(rows, frames.begin(), [this](std::int64_t row) { return frame_of(row); });
    const RangeReader bytes(video_.part, index_.ranges(frames, 16 * kKiB));
    decoder_of_thread().decode(video_.index, bytes, frames, on_frame, {stop});
  }

  void convert(const VideoFrame& frame, Size to, std::uint8_t* planes) const override {
    const std::optional<Size> resized = to == size() ? std::nullopt : std::optional(to);
    if (!video_.depth) return frame.write_rgb({planes, Image::kChannels * pixels_in(to)}, PixelOrder::planar, resized);
    if (frame.sample_bits() != kDepthBits) {
      throw Damage(flaw::kMetadata,
                   "{}: is flagged as depth, and has {} bits a sample where depth has {}; set is_depth_map to false "
                   "in meta/info.json, or choose other cameras",
                   index_.track().name, frame.sample_bits(), kDepthBits);
    }
    std::vector<std::uint16_t> codes(pixels_in(to));
    frame.write_grey(codes, resized);
    for (std::size_t i = 0; i < codes.size(); ++i) {
      const float depth = millimetres_[std::min<std::size_t>(codes[i], millimetres_.size() - 1)];
      std::memcpy(planes + i * sizeof depth, &depth, sizeof depth);
    }
  }

  void decode(std::span<const FrameTarget> targets, Size to) const override {
    const RowsInOrder order(targets, &FrameTarget::row);
    const auto write = [&](std::size_t i, const VideoFrame& frame) {
      const std::vector<std::size_t>& places = order.places.at(order.rows[i]);
      convert(frame, to, targets[places[0]].planes);
      copy_from_first(targets, places, frame_bytes(to, is_depth()));
    };
    visit(order.rows, write, {});
  }

  [[nodiscard]] std::vector<Image> images(std::span<const std::int64_t> rows) const override {
    const RowsInOrder order(rows);
    std::vector<Image> images(rows.size());
    const auto keep = [&](std::size_t i, const VideoFrame& frame) {
      for (const std::size_t place : order.places.at(order.rows[i])) images[place] = frame.image();
    };
    visit(order.rows, keep, {});
    return images;
  }

  [[nodiscard]] std::optional<VideoSpan> video() const override {
    const auto elapsed = [&](std::int64_t frame) { return index_.time(frame) - index_.time(0); };
    return VideoSpan{index_.track().name, video_.file, elapsed(video_.frames.front()),
                     elapsed(video_.frames.back() + 1)};
  }

 private:
  static VideoDecoder& decoder_of_thread() {
    thread_local VideoDecoder decoder;
    return decoder;
  }

  [[nodiscard]] std::int64_t frame_of(std::int64_t row) const {
    return video_.frames.at(static_cast<std::size_t>(row));
  }

  EpisodeVideo video_;
  const VideoIndex& index_;
  std::vector<float> millimetres_;
  std::size_t longest_gop_ = 1;
};

class PictureFrames final : public CameraFrames {
 public:
  PictureFrames(std::vector<std::string> files, std::string name, const std::optional<DepthScale>& depth)
      : files_(std::move(files)), name_(std::move(name)) {
    if (const auto absent = std::ranges::find(files_, ""); absent != files_.end()) {
      throw Damage(flaw::kNoFrame, "{}: has no picture in the file; embed the pictures, or choose another camera",
                   name_of(absent - files_.begin()));
    }
    first_ = probe_picture(as_bytes(files_.front()), name_of(0), Look::stored);
    if (depth && !first_.is_deep_grey) {
      throw Damage(flaw::kMetadata,
                   "{}: is flagged as depth, and has colours or only 8 bits; set is_depth_map to false in "
                   "meta/info.json, or choose other cameras",
                   name_of(0));
    }
    if (depth) millimetres_per_unit_ = static_cast<float>(depth->millimetres_per_unit.value_or(1));
  }

  [[nodiscard]] Size size() const override { return first_.size; }
  [[nodiscard]] bool is_depth() const override { return first_.is_deep_grey; }
  [[nodiscard]] std::int64_t longest_gop() const override { return 1; }
  [[nodiscard]] std::int64_t gop_of(std::int64_t row) const override { return row; }

  [[nodiscard]] ByteView picture(std::int64_t row) const override {
    return as_bytes(files_.at(static_cast<std::size_t>(row)));
  }

  void decode(std::span<const FrameTarget> targets, Size to) const override {
    const RowsInOrder order(targets, &FrameTarget::row);
    for (const auto& [row, places] : order.places) {
      require_like_first(row);
      std::uint8_t* planes = targets[places[0]].planes;
      is_depth() ? write_depth(row, to, planes) : write_rgb(row, to, planes);
      copy_from_first(targets, places, frame_bytes(to, is_depth()));
    }
  }

  [[nodiscard]] std::vector<Image> images(std::span<const std::int64_t> rows) const override {
    std::vector<Image> images(rows.size());
    std::ranges::transform(rows, images.begin(), [this](std::int64_t row) {
      require_like_first(row);
      return decode_picture(picture(row), name_of(row));
    });
    return images;
  }

 private:
  [[nodiscard]] std::string name_of(std::int64_t row) const { return fmt::format("{}, row {}", name_, row); }

  void require_like_first(std::int64_t row) const {
    const PictureInfo info = probe_picture(picture(row), name_of(row), Look::stored);
    if (info.size != first_.size) {
      throw Damage(flaw::kDamagedFrame, "{}: is {}x{}, and the episode's first picture {}x{}; fix the dataset",
                   name_of(row), info.size.width, info.size.height, first_.size.width, first_.size.height);
    }
    if (info.is_deep_grey != first_.is_deep_grey) {
      throw Damage(flaw::kDamagedFrame, "{}: only one of it and the episode's first picture is depth; fix the dataset",
                   name_of(row));
    }
  }

  void write_rgb(std::int64_t row, Size to, std::uint8_t* planes) const {
    Image image = decode_picture(picture(row), name_of(row), Look::stored);
    if (image.size != to) image = resize(std::move(image), to, Filter::bilinear);
    split_channels(image, planes);
  }

  // Resizing takes the nearest sample, since a mean of two depths is of no surface.
  void write_depth(std::int64_t row, Size to, std::uint8_t* planes) const {
    const std::vector<float> samples = decode_grey_samples(picture(row), name_of(row));
    const auto nearest = [](std::int64_t i, std::int64_t count, std::int64_t length) {
      return (2 * i + 1) * length / (2 * count);
    };
    const Size from = first_.size;
    for (int y = 0; y < to.height; ++y) {
      const float* line = &samples[static_cast<std::size_t>(nearest(y, to.height, from.height) * from.width)];
      for (int x = 0; x < to.width; ++x, planes += sizeof(float)) {
        const float depth = line[nearest(x, to.width, from.width)] * millimetres_per_unit_;
        std::memcpy(planes, &depth, sizeof depth);
      }
    }
  }

  std::vector<std::string> files_;
  std::string name_;
  PictureInfo first_{};
  float millimetres_per_unit_ = 1;
};

}  // namespace

std::unique_ptr<const CameraFrames> video_frames(EpisodeVideo video) {
  return std::make_unique<VideoFrames>(std::move(video));
}

std::unique_ptr<const CameraFrames> picture_frames(std::vector<std::string> files, std::string name,
                                                   const std::optional<DepthScale>& depth) {
  return std::make_unique<PictureFrames>(std::move(files), std::move(name), depth);
}

}  // namespace ommat
