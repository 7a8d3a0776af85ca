#pragma once

#include <cstdint>
#include <string_view>

#include "base/units.h"
#include "lerobot/path_template.h"

// Where LeRobot v3.0 keeps its files, and how large it lets them grow.
namespace ommat::lerobot_layout {

inline constexpr std::string_view kDataPath = "data/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet";
inline constexpr std::string_view kEpisodesPath = "meta/episodes/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet";
inline constexpr std::string_view kVideoPath = "videos/{video_key}/chunk-{chunk_index:03d}/file-{file_index:03d}.mp4";

inline constexpr std::int64_t kFilesPerChunk = 1000;
inline constexpr std::uint64_t kDataFileBytes = 100 * kMiB;
inline constexpr std::uint64_t kVideoFileBytes = 200 * kMiB;

// Of the files of one kind, counted from 0.
constexpr FileNumber file_number(std::int64_t file) { return {file / kFilesPerChunk, file % kFilesPerChunk}; }

}  // namespace ommat::lerobot_layout
