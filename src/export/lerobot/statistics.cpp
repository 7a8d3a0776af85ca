#include "export/lerobot/statistics.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <vector>

#include "base/error.h"
#include "base/frame_spacing.h"
#include "base/json.h"
#include "lerobot/episode.h"
#include "lerobot/metadata.h"

namespace ommat {
namespace {

constexpr std::array kQuantilePercents{1, 10, 50, 90, 99};
constexpr std::int64_t kLeastSampledFrames = 32;
constexpr std::size_t kSampledSide = 150;  // pixels, as in LeRobot

struct Repeated {
  double value = 0;
  std::int64_t count = 1;
};

// Interpolates between neighbours, as NumPy does.
double quantile_of(const std::vector<Repeated>& sorted, std::int64_t total, double share) {
  const auto at_rank = [&sorted](std::int64_t rank) {
    for (const Repeated& each : sorted) {
      rank -= each.count;
      if (rank < 0) return each.value;
    }
    return sorted.back().value;
  };
  const double rank = share * static_cast<double>(total - 1);
  const auto below = static_cast<std::int64_t>(rank);
  return std::lerp(at_rank(below), at_rank(below + 1), rank - static_cast<double>(below));
}

// Adds one number to each list of `statistics`, inside `depth` lists of its own.
void add_distribution(std::vector<Repeated> sorted, int depth, Json& statistics) {
  if (sorted.empty()) sorted.emplace_back();
  std::int64_t total = 0;
  double sum = 0;
  for (const auto [value, count] : sorted) {
    total += count;
    sum += value * static_cast<double>(count);
  }
  const double mean = sum / static_cast<double>(total);
  double squares = 0;
  for (const auto [value, count] : sorted) squares += (value - mean) * (value - mean) * static_cast<double>(count);

  const auto add = [&](const std::string& name, Json number) {
    for (int level = 0; level < depth; ++level) number = Json::array({std::move(number)});
    statistics[name].push_back(std::move(number));
  };
  add("min", sorted.front().value);
  add("max", sorted.back().value);
  add("mean", mean);
  add("std", std::sqrt(squares / static_cast<double>(total)));
  for (const int percent : kQuantilePercents) {
    add(fmt::format("q{:02}", percent), quantile_of(sorted, total, percent / 100.0));
  }
}

// How often each level comes up in each channel.
class PixelHistogram {
 public:
  PixelHistogram(bool is_depth, Size size)
      : is_depth_(is_depth),
        width_(static_cast<std::size_t>(size.width)),
        height_(static_cast<std::size_t>(size.height)),
        counts_(is_depth ? 1 : Image::kChannels, std::vector<std::int64_t>(is_depth ? 1 << 16 : 1 << 8)) {}

  void add(const Bytes& planes) {
    const std::size_t step = std::max<std::size_t>(std::max(width_, height_) / kSampledSide, 1);
    for (std::size_t channel = 0; channel < counts_.size(); ++channel) {
      for (std::size_t y = 0; y < height_; y += step) {
        for (std::size_t x = 0; x < width_; x += step) {
          ++counts_[channel][level_at(planes, (channel * height_ + y) * width_ + x)];
        }
      }
    }
  }

  [[nodiscard]] Json statistics(double levels_per_unit) const {
    Json statistics;
    for (const std::vector<std::int64_t>& counts : counts_) {
      std::vector<Repeated> levels;
      for (std::size_t level = 0; level < counts.size(); ++level) {
        if (counts[level] > 0) levels.push_back({static_cast<double>(level) / levels_per_unit, counts[level]});
      }
      add_distribution(std::move(levels), /*depth=*/2, statistics);
    }
    return statistics;
  }

 private:
  [[nodiscard]] std::size_t level_at(const Bytes& planes, std::size_t place) const {
    if (!is_depth_) return planes[place];
    float millimetres = 0;
    std::memcpy(&millimetres, &planes[place * sizeof millimetres], sizeof millimetres);
    return millimetres > 0 ? static_cast<std::size_t>(std::lround(std::min(millimetres, 65'535.0F))) : 0;
  }

  bool is_depth_;
  std::size_t width_;
  std::size_t height_;
  std::vector<std::vector<std::int64_t>> counts_;
};

}  // namespace

Json column_statistics(std::span<const double> values, std::size_t width, std::int64_t rows) {
  Json statistics;
  for (std::size_t place = 0; place < width; ++place) {
    std::vector<Repeated> sorted;
    for (std::size_t i = place; i < values.size(); i += width) {
      if (std::isfinite(values[i])) sorted.push_back({values[i]});
    }
    std::ranges::sort(sorted, {}, &Repeated::value);
    add_distribution(std::move(sorted), /*depth=*/0, statistics);
  }
  statistics["count"] = {rows};
  return statistics;
}

Json camera_statistics(const CameraFrames& frames, const std::optional<DepthScale>& depth, std::int64_t rows,
                       const std::stop_token& stop) {
  const std::int64_t wanted = std::max<std::int64_t>(kLeastSampledFrames, std::llround(std::sqrt(rows)));
  const std::vector<std::int64_t> sample = spread_frames(rows, std::min(rows, wanted));
  PixelHistogram histogram(frames.is_depth(), frames.size());
  Bytes planes(frame_bytes(frames.size(), frames.is_depth()));
  if (frames.video()) {
    const auto add = [&](std::size_t, const VideoFrame& frame) {
      frames.convert(frame, frames.size(), planes.data());
      histogram.add(planes);
    };
    frames.visit(sample, add, stop);
  } else {
    for (const std::int64_t row : sample) {
      if (stop.stop_requested()) throw cancelled();
      frames.decode(std::array{FrameTarget{row, planes.data()}}, frames.size());
      histogram.add(planes);
    }
  }
  const double depth_unit = depth && !depth->is_video ? depth->millimetres_per_unit.value_or(1) : 1;
  Json statistics = histogram.statistics(frames.is_depth() ? depth_unit : 255);
  statistics["count"] = {rows};  // the episode's weight among the others
  return statistics;
}

}  // namespace ommat
