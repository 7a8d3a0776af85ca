#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/json_fwd.h"
#include "export/lerobot/columns.h"
#include "lerobot/episode_reader.h"

namespace ommat {

// What a camera's files turned out to hold.
struct CameraFormat {
  Size size;
  std::string codec;  // these two are of a video
  std::string pixel_format;
};

// Writes meta/info.json, meta/tasks.parquet and, from the finished table of episodes, meta/stats.json. Copies the
// source's licence, and those of its files in meta/ that stay true.
void write_meta_files(const EpisodeReader& source, std::span<const std::size_t> positions,
                      std::span<const DataColumn> columns, std::span<const CameraFormat> cameras,
                      const std::filesystem::path& folder);

// The columns of the source's table of episodes that are not LeRobot's own.
std::vector<std::string> foreign_episode_columns(const EpisodeReader& source);

}  // namespace ommat
