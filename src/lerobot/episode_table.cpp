#include <algorithm>
#include <numeric>
#include <tuple>
#include <utility>

#include "lerobot/meta_json.h"
#include "lerobot/metadata.h"
#include "lerobot/parquet_file.h"
#include "storage/store.h"

namespace ommat {
namespace {

constexpr std::int64_t kUnstatedIndex = -1;

std::int64_t required_count(std::optional<double> number, std::string_view key, std::string_view where) {
  const std::optional<std::int64_t> count = as_count(number);
  if (!count) throw Damage(flaw::kMetadata, "{}: an episode has no whole {}; fix it, or get a new copy", where, key);
  return *count;
}

// Its files are at first assumed to hold this episode alone, as in v2.
void add_episode(Metadata& meta, std::optional<double> index, std::optional<double> length, std::string_view where) {
  const EpisodeEntry episode{required_count(index, "episode_index", where), required_count(length, "length", where)};
  if (episode.length > kMaxEpisodeRows || std::ssize(meta.episodes) == kMaxEpisodes) {
    throw Damage(flaw::kMetadata,
                 "{}: episode {} passes the limit of {} rows or that of {} episodes; split the dataset", where,
                 episode.index, kMaxEpisodeRows, kMaxEpisodes);
  }
  meta.episodes.push_back(episode);
  meta.row_places.push_back({meta.own_file(episode.index), kUnstatedIndex, episode.length});
  for (std::size_t camera = 0; camera < meta.cameras.size(); ++camera) {
    if (meta.cameras[camera].is_video) meta.camera_files[camera].places.push_back({meta.own_file(episode.index)});
  }
}

// A column of the v3.0 episode table that may be absent. Some writers have underscores for its slashes.
class EpisodeColumn {
 public:
  EpisodeColumn(const RowBlock& block, std::string name, std::string_view file) : name_(std::move(name)), file_(file) {
    std::string stored = name_;
    if (!block.has(stored)) std::ranges::replace(stored, '/', '_');
    values_ = block.scalars(stored);
    if (!values_ && block.has(stored)) throw Damage(flaw::kMetadata, "{}: {} holds no numbers; fix it", file, stored);
  }

  [[nodiscard]] std::optional<double> number(std::size_t row) const {
    return values_ ? std::optional((*values_)[row]) : std::nullopt;
  }

  [[nodiscard]] std::int64_t count(std::size_t row, std::int64_t otherwise = 0) const {
    return values_ ? required_count(number(row), name_, file_) : otherwise;
  }

  [[nodiscard]] std::optional<double> seconds(std::size_t row) const {
    const std::optional<double> value = number(row);
    if (value && !std::isfinite(*value)) {
      throw Damage(flaw::kMetadata, "{}: an episode has no {}; fix it, or get a new copy", file_, name_);
    }
    return value;
  }

 private:
  std::string name_;
  std::string_view file_;
  std::optional<std::vector<double>> values_;
};

void add_episode_rows(Metadata& meta, const RowBlock& block, const std::string& file) {
  const auto column = [&](std::string name) { return EpisodeColumn(block, std::move(name), file); };
  const auto rows = static_cast<std::size_t>(block.rows());
  const std::size_t first = meta.episodes.size();

  const auto index = column("episode_index"), length = column("length");
  const auto chunk = column("data/chunk_index"), number = column("data/file_index");
  const auto from = column("dataset_from_index"), to = column("dataset_to_index");
  for (std::size_t row = 0; row < rows; ++row) {
    add_episode(meta, index.number(row), length.number(row), file);
    RowPlace& place = meta.row_places.back();
    if (!meta.data_path.names_episode()) place.file = {chunk.count(row), number.count(row)};
    place.first_index = from.count(row, kUnstatedIndex);
    if (from.number(row) && to.number(row)) place.span = to.count(row) - place.first_index;
  }

  for (std::size_t camera = 0; camera < meta.cameras.size(); ++camera) {
    if (!meta.cameras[camera].is_video) continue;
    const std::string prefix = "videos/" + meta.cameras[camera].key;
    const auto video_chunk = column(prefix + "/chunk_index"), video_number = column(prefix + "/file_index");
    const auto start = column(prefix + "/from_timestamp"), end = column(prefix + "/to_timestamp");
    for (std::size_t row = 0; row < rows; ++row) {
      VideoPlace& place = meta.camera_files[camera].places[first + row];
      if (!meta.video_path.names_episode()) place.file = {video_chunk.count(row), video_number.count(row)};
      place.is_stated = start.seconds(row).has_value();
      place.from = start.seconds(row).value_or(0);
      place.to = end.seconds(row).value_or(place.to);
    }
  }
}

void read_episode_files(const Store& store, Metadata& meta) {
  const auto is_wanted = [](std::string_view column) { return column != "tasks" && !column.starts_with("stats/"); };
  bool is_standard = true;
  for (const std::string& path : episode_table_files(store)) {
    const ParquetFile file(store.open(path), store.name_of(path), is_wanted);
    file.read_all([&](const RowBlock& block) { add_episode_rows(meta, block, file.name()); });
    is_standard = is_standard && file.has("data/file_index") && std::ranges::all_of(meta.cameras, [&](const Camera& c) {
                    return !c.is_video || file.has("videos/" + c.key + "/from_timestamp");
                  });
  }
  if (!is_standard) {
    meta.oddities.push_back({flaw::kOddMetadata, "meta/episodes lacks or renames columns of file numbers or offsets"});
  }
}

template <typename Less>
std::vector<std::size_t> sorted_positions(std::size_t count, const Less& less) {
  std::vector<std::size_t> order(count);
  std::iota(order.begin(), order.end(), 0);
  if (!std::ranges::is_sorted(order, less)) std::ranges::stable_sort(order, less);
  return order;
}

// Fills in the fields of each VideoPlace that depend on the other episodes of its file.
void link_episodes_of_each_file(std::vector<VideoPlace>& places, const Metadata& meta) {
  std::vector<std::size_t> order = sorted_positions(places.size(), [&](std::size_t a, std::size_t b) {
    return std::tie(places[a].file, places[a].from) < std::tie(places[b].file, places[b].from);
  });
  std::erase_if(order, [&](std::size_t position) { return meta.episodes[position].length == 0; });

  for (std::size_t first = 0, end = 0; first < order.size(); first = end) {
    std::int64_t rows = 0;
    double latest = 0;
    for (; end < order.size() && places[order[end]].file == places[order[first]].file; ++end) {
      VideoPlace& place = places[order[end]];
      place.rows_before = rows;
      if (!place.is_stated) place.from = static_cast<double>(rows) / meta.fps;
      rows += meta.episodes[order[end]].length;
      place.overlaps = end > first && place.from < latest - 0.5 / meta.fps;
      const double by_length = place.from + static_cast<double>(rows - place.rows_before) / meta.fps;
      latest = std::max(latest, std::isfinite(place.to) ? place.to : by_length);
      if (end > first) places[order[end - 1]].to = std::min(places[order[end - 1]].to, place.from);
    }
    for (std::size_t i = first; i < end; ++i) {
      places[order[i]].file_rows = rows;
      places[order[i]].file_to = latest;
    }
  }
}

}  // namespace

std::vector<std::string> episode_table_files(const Store& store) {
  std::vector<std::string> paths;
  if (store.can_list()) {
    store.list("meta/episodes", [&](const FileInfo& file) {
      if (file.path.ends_with(".parquet") && file.path.find("/.") == std::string::npos) paths.push_back(file.path);
      return true;
    });
    return paths;
  }
  constexpr std::size_t kMaxProbes = 10'000;
  for (FileNumber next; paths.size() < kMaxProbes;) {
    std::string path = fmt::format("meta/episodes/chunk-{:03}/file-{:03}.parquet", next.chunk, next.file);
    // If a further file really is forbidden, the totals in info.json show that episodes are missing.
    if (paths.empty() ? store.find(path) : find_optional_file(store, path)) {
      paths.push_back(std::move(path));
      ++next.file;
    } else if (next.file > 0) {
      next = {next.chunk + 1, 0};
    } else {
      break;
    }
  }
  return paths;
}

void read_episode_table(const Store& store, Metadata& meta) {
  const std::string name = store.name_of(meta.is_v3 ? "meta/episodes" : "meta/episodes.jsonl");
  if (meta.is_v3) {
    read_episode_files(store, meta);
  } else {
    read_meta_lines(store, "meta/episodes.jsonl", [&](const Json& line, const std::string& where) {
      add_episode(meta, number_at(line, "episode_index"), number_at(line, "length"), where);
    });
  }
  if (meta.episodes.empty()) {
    throw Damage(flaw::kMetadata, "{}: is missing or lists no episodes; finish the recording, or get a whole copy",
                 name);
  }

  meta.reorder_episodes(sorted_positions(meta.episodes.size(), [&](std::size_t a, std::size_t b) {
    return meta.episodes[a].index < meta.episodes[b].index;
  }));
  if (const auto twice = std::ranges::adjacent_find(meta.episodes, {}, &EpisodeEntry::index);
      twice != meta.episodes.end()) {
    throw Damage(flaw::kMetadata, "{}: lists episode {} twice; keep one", name, twice->index);
  }
  for (std::size_t position = 0; position < meta.episodes.size(); ++position) {
    RowPlace& place = meta.row_places[position];
    if (place.first_index == kUnstatedIndex) place.first_index = meta.starts[position];
  }
  for (CameraFiles& files : meta.camera_files) link_episodes_of_each_file(files.places, meta);
}

}  // namespace ommat
