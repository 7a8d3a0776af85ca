#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <stop_token>
#include <string>
#include <utility>
#include <vector>

#include "sources/references.h"
#include "sources/source.h"
#include "tables/table.h"

namespace ommat {

// In a job's results, the `path` of a frame or an episode is that of its whole video or dataset. The next job finds the
// same frame or episode by the row's other columns. Any number of threads may use it.
class ResultFrames {
 public:
  // Gives the item its row's frame, episode and camera, if it has any.
  static void mark_frame(JobItem& item, const Table& table, const TableRow& row);
  static bool is_frame(const JobItem& item) {
    return !item.location.empty() && (item.frame_index || item.episode_index);
  }

  void read_in_order(JobItem& item, const std::string& path, const SourceOptions& options, const std::stop_token& stop);
  std::vector<Part> media(const JobItem& item, const std::string& path, const SourceOptions& options,
                          const std::stop_token& stop);

 private:
  // A video, or one episode of a dataset.
  struct Recording {
    std::string path;
    std::optional<std::int64_t> episode;
    bool is_by_frame = false;
    std::unique_ptr<Source> source;
    std::map<std::pair<std::optional<std::int64_t>, std::optional<std::string>>, JobItem> items;  // by frame and camera

    [[nodiscard]] JobItem item_for(const JobItem& item) const;
  };

  std::shared_ptr<const Recording> recording_of(const JobItem& item, const std::string& path,
                                                const SourceOptions& options, const std::stop_token& stop);

  References members_;  // opens the videos in archives
  std::mutex mutex_;
  std::deque<std::shared_ptr<const Recording>> open_;
};

}  // namespace ommat
