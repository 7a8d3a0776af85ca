#pragma once

#include <cmath>
#include <cstdint>
#include <functional>
#include <limits>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "lerobot/column.h"
#include "lerobot/dataset.h"
#include "lerobot/finding.h"
#include "lerobot/path_template.h"

namespace ommat {

inline constexpr std::int64_t kMaxEpisodeRows = 10'000'000;

struct Feature {
  std::string name;
  std::string dtype;
  RowShape shape;
  std::string json;  // its whole entry in info.json

  [[nodiscard]] bool is_camera() const { return dtype == "video" || dtype == "image"; }
};

// How a depth video's 12-bit codes stand for metres, with LeRobot's defaults.
struct DepthScale {
  double least = 0.01;
  double most = 10;
  double shift = 3.5;
  bool is_logarithmic = true;
  bool is_video = true;
  // Of the unit in which it was recorded, which its statistics and any pictures are in. Older datasets state none.
  std::optional<double> millimetres_per_unit;
};

// Where an episode lies in a camera's video file.
struct VideoPlace {
  FileNumber file;
  double from = 0;  // in seconds, on the file's clock
  double to = std::numeric_limits<double>::infinity();
  double file_to = 0;            // the latest end that is stated for an episode of this file
  std::int64_t rows_before = 0;  // of this file's earlier episodes
  std::int64_t file_rows = 0;    // of all its episodes
  bool is_stated = true;         // if not, `from` is computed from the lengths
  bool overlaps = false;         // with the episode before it
};

struct RowPlace {
  FileNumber file;
  std::int64_t first_index = 0;
  std::int64_t span = 0;  // from `dataset_from_index` to `dataset_to_index`, which should be the length
};

struct CameraFiles {
  std::string codec;               // as declared
  std::vector<VideoPlace> places;  // one an episode, for a video
};

// What meta/ says. The vectors of episodes are parallel, and so are those of cameras.
struct Metadata {
  std::string version;
  bool is_v3 = false;
  double fps = 0;
  std::int64_t chunk_size = 1000;
  std::optional<std::int64_t> total_episodes;
  std::optional<std::int64_t> total_frames;
  PathTemplate data_path;
  PathTemplate video_path;
  std::vector<Feature> features;

  std::vector<Camera> cameras;
  std::vector<CameraFiles> camera_files;
  std::vector<std::string> unread_cameras;
  std::map<std::string, DepthScale> depth_scales;  // of every flagged camera, read or not

  std::vector<EpisodeEntry> episodes;
  std::vector<RowPlace> row_places;
  std::vector<std::int64_t> starts;  // of each episode among the frames, and their count

  std::map<std::int64_t, std::shared_ptr<const std::string>> tasks;
  std::vector<Finding> oddities;

  [[nodiscard]] const Feature* feature(std::string_view name) const;
  [[nodiscard]] std::optional<DepthScale> depth_of(std::size_t camera) const;
  [[nodiscard]] std::string video_file(std::size_t position, std::size_t camera) const;

  // Of the file that holds this episode alone.
  [[nodiscard]] FileNumber own_file(std::int64_t episode) const { return {episode / chunk_size, episode}; }

  // Keeps those at these positions, in this order.
  void reorder_episodes(const std::vector<std::size_t>& positions);
  void keep_episodes(std::vector<std::int64_t> indices, std::string_view dataset);
  void keep_cameras(const std::vector<std::string>& keys, std::string_view dataset);
};

[[nodiscard]] Error no_dataset(const Store& store);

// Before any selection of episodes or cameras.
Metadata read_metadata(const Store& store);

// The steps of read_metadata().
void read_info(const Store& store, Metadata& meta);
void read_episode_table(const Store& store, Metadata& meta);
void read_tasks(const Store& store, Metadata& meta);

// The paths of a v3.0 dataset's meta/episodes.
std::vector<std::string> episode_table_files(const Store& store);

enum class DepthUnit { of_frames, as_recorded };

// The statistics as JSON text, or "null".
std::string read_statistics(const Store& store, const Metadata& meta, DepthUnit unit = DepthUnit::of_frames);

// Some writers store every number as a float.
inline std::optional<std::int64_t> as_count(std::optional<double> number) {
  if (!number || !(*number >= 0 && *number <= 0x1p53) || std::floor(*number) != *number) return std::nullopt;
  return static_cast<std::int64_t>(*number);
}

}  // namespace ommat
