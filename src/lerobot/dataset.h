#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "base/byte_source.h"
#include "base/image.h"
#include "lerobot/selection.h"

namespace ommat {

class Episode;
class EpisodeReader;
class Store;
struct EpisodeLayout;

struct Camera {
  std::string key;
  bool is_video = true;   // else its pictures lie in the Parquet files
  bool is_depth = false;  // as declared; see CameraFrames::is_depth
  Size size;              // as declared; the files decide
};

struct EpisodeEntry {
  std::int64_t index = 0;  // `episode_index`
  std::int64_t length = 0;
};

// A part of one of the dataset's files.
struct FilePart {
  std::string path;  // in the store
  SharedSource file;
  ByteRange range;
};

// Where one episode's bytes lie: its rows first, then each video camera's frames. Row groups that it shares with other
// episodes are left out: loading reads them, and keeps them for those.
struct EpisodePlan {
  std::vector<FilePart> parts;
  std::shared_ptr<const EpisodeLayout> layout;
};

// The Hub's branches and tags that LeRobot reads before main.
inline std::vector<std::string> dataset_revisions() { return {"v3.0", "v2.1", "v2.0"}; }

// Whether the store has a meta/info.json.
bool is_dataset(const Store& store);

// On the Hub, a LeRobot dataset is opened at the tag of its format's version, as LeRobot does it. Other datasets use
// such tags for releases of their own, and are opened at main.
std::shared_ptr<const Store> open_dataset_store(const std::string& location, const std::stop_token& stop);

// A selection of a LeRobot dataset (v2.0, v2.1 or v3.0), read as it is. Any number of threads may use it at once, and
// it starts none. An episode is named by its `position` in episodes(), and a camera by its position in cameras().
class Dataset {
 public:
  // Reads meta/, and checks that the first episode has a file for each camera.
  Dataset(std::shared_ptr<const Store> store, const Selection& selection);
  ~Dataset();

  // The same dataset through another store, with no I/O and with caches of its own: for a forked process.
  Dataset(std::shared_ptr<const Store> store, const Dataset& opened);

  [[nodiscard]] const std::string& version() const;  // "v3.0"
  [[nodiscard]] double fps() const;
  [[nodiscard]] const std::vector<Camera>& cameras() const;
  [[nodiscard]] const std::vector<EpisodeEntry>& episodes() const;  // by rising index
  [[nodiscard]] std::int64_t frames() const;

  // The keys of `features` in info.json, less the cameras that were not chosen; and that object as JSON text.
  [[nodiscard]] std::vector<std::string> feature_names() const;
  [[nodiscard]] std::string features_json() const;

  // {feature: {"mean": [...], ...}} of the whole dataset as JSON text, or "null". Read on each call. Numbers that are
  // not finite are null.
  [[nodiscard]] std::string stats_json() const;

  struct Place {
    std::size_t position = 0;
    std::int64_t row = 0;
  };

  // Of a frame that is counted over the selected episodes, from 0.
  [[nodiscard]] Place locate(std::int64_t frame) const;

  // Reads the Parquet footer and the video indexes, unless they are cached.
  [[nodiscard]] EpisodePlan plan(std::size_t position) const;

  // `parts[i]` is read at the file's own offsets, and only within `plan.parts[i].range`. The episode keeps the videos'
  // parts. Throws unless every row is there and has its frame.
  [[nodiscard]] std::shared_ptr<const Episode> load(const EpisodePlan& plan, std::span<const SharedSource> parts) const;

  // Both steps, with nothing fetched ahead: frames are read from the store when they are decoded.
  [[nodiscard]] std::shared_ptr<const Episode> load(std::size_t position) const;

  // For what needs the stored rows and packets themselves.
  [[nodiscard]] const EpisodeReader& reader() const { return *reader_; }

 private:
  std::unique_ptr<const EpisodeReader> reader_;
};

}  // namespace ommat
