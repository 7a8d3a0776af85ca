#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "lerobot/episode.h"
#include "lerobot/file_cache.h"
#include "lerobot/metadata.h"
#include "lerobot/parquet_file.h"
#include "media/video/index.h"

namespace ommat {

// A Parquet file of rows, and the episodes that each of its row groups may hold.
struct DataFile {
  ParquetFile parquet;
  std::vector<ParquetFile::Bounds> episodes;

  [[nodiscard]] std::size_t memory_bytes() const { return parquet.memory_bytes(); }
};

struct VideoFile {
  SharedSource source;
  SharedIndex index;

  [[nodiscard]] std::size_t memory_bytes() const { return index->memory_bytes(); }
};

struct RowsPlan {
  std::string path;
  std::shared_ptr<const DataFile> file;
  std::vector<int> groups;
  std::vector<ByteRange> ranges;  // of those groups that hold no other episode
};

struct VideoPlan {
  std::string path;
  std::shared_ptr<const VideoFile> file;
  ByteRange range;
};

// The steps of loading an episode that has rows. `Dataset` takes them all, and `check` goes on past those that fail.
// A step notes what is odd in `oddities`, unless that is null. Any number of threads may use it.
class EpisodeReader {
 public:
  EpisodeReader(std::shared_ptr<const Store> store, std::shared_ptr<const Metadata> meta);

  [[nodiscard]] const Store& store() const { return *store_; }
  [[nodiscard]] const Metadata& meta() const { return *meta_; }
  [[nodiscard]] const std::shared_ptr<const Metadata>& shared_meta() const { return meta_; }

  // These two count the rows, so they also take an episode that should have none.
  [[nodiscard]] RowsPlan plan_rows(std::size_t position) const;
  // `parts` has a source for each of the plan's ranges, or is empty. Gives nothing for an episode without rows.
  [[nodiscard]] std::optional<RowBlock> read_rows(std::size_t position, const RowsPlan& plan,
                                                  std::span<const SharedSource> parts) const;

  // An episode without its cameras, from all of its rows.
  [[nodiscard]] Episode make_rows(std::size_t position, const RowBlock& rows, std::vector<Finding>* oddities) const;

  [[nodiscard]] VideoPlan plan_video(std::size_t position, std::size_t camera) const;
  [[nodiscard]] std::unique_ptr<const CameraFrames> open_video(std::size_t position, std::size_t camera,
                                                               const VideoPlan& plan, SharedSource part,
                                                               std::span<const double> timestamps,
                                                               std::vector<Finding>* oddities) const;
  [[nodiscard]] std::unique_ptr<const CameraFrames> open_pictures(std::size_t position, std::size_t camera,
                                                                  const RowBlock& rows) const;

  // Throws if info.json counts more than meta/ lists, and the data files confirm it. For the whole dataset's metadata.
  void require_all_listed() const;

 private:
  [[nodiscard]] std::shared_ptr<const DataFile> data_file(const std::string& path) const;
  [[nodiscard]] std::string name_of_rows(std::size_t position) const;
  [[nodiscard]] std::string name_of_video(std::size_t position, std::size_t camera) const;

  std::shared_ptr<const Store> store_;
  std::shared_ptr<const Metadata> meta_;
  mutable FileCache<DataFile> data_files_;
  mutable FileCache<VideoFile> video_files_;
  mutable FileCache<RowBlock> shared_groups_;
};

}  // namespace ommat
