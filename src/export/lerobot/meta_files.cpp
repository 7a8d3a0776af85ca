#include "export/lerobot/meta_files.h"

#include <arrow/type.h>
#include <arrow/util/key_value_metadata.h>

#include <algorithm>
#include <set>

#include "base/ascii.h"
#include "base/file.h"
#include "base/json.h"
#include "export/lerobot/layout.h"
#include "lerobot/meta_json.h"
#include "storage/store.h"

namespace ommat {
namespace {

Json whole_if_possible(double number) { return as_count(number) ? Json(*as_count(number)) : Json(number); }

Json declared_entry(const Metadata& meta, const std::string& name) {
  const Feature* feature = meta.feature(name);
  return feature != nullptr ? parse_json(feature->json, name) : Json::object();
}

Json column_feature(const Metadata& meta, const DataColumn& column) {
  Json entry = declared_entry(meta, column.name);
  const Json shape = column.shape.empty() ? RowShape{1} : column.shape;
  entry["dtype"] = column.dtype;
  const bool is_reshaped = std::exchange(entry["shape"], shape) != shape;
  if (is_reshaped || !entry.contains("names")) entry["names"] = nullptr;
  if (column.kind == DataColumn::Kind::bytes) entry["encoding"] = "base64";
  if (column.kind == DataColumn::Kind::structure) entry["encoding"] = "json";
  return entry;
}

Json camera_feature(const Metadata& meta, const Camera& camera, const CameraFormat& format) {
  Json entry = declared_entry(meta, camera.key);
  const RowShape& declared = meta.feature(camera.key)->shape;
  const bool is_grey = !camera.is_video && declared.size() == 3 && std::ranges::min(declared) == 1;
  const int channels = camera.is_depth || is_grey ? 1 : 3;
  entry["shape"] = {format.size.height, format.size.width, channels};
  entry["names"] = {"height", "width", "channels"};
  if (!camera.is_video) return entry;

  Json details = camera_details(entry);
  details.erase("video.is_depth_map");
  details.update({{"video.height", format.size.height},
                  {"video.width", format.size.width},
                  {"video.codec", format.codec},
                  {"video.pix_fmt", format.pixel_format},
                  {"video.fps", whole_if_possible(meta.fps)},
                  {"video.channels", channels},
                  {"has_audio", false},
                  {"is_depth_map", camera.is_depth}});
  if (camera.is_depth) details["depth_unit"] = "mm";  // of the statistics
  entry.erase("video_info");
  entry["info"] = std::move(details);
  return entry;
}

Json exported_features(const Metadata& meta, std::span<const DataColumn> columns,
                       std::span<const CameraFormat> cameras) {
  Json features = Json::object();
  for (const Feature& feature : meta.features) features[feature.name] = nullptr;  // keeps their order
  for (const DataColumn& column : columns) features[column.name] = column_feature(meta, column);
  for (std::size_t i = 0; i < cameras.size(); ++i) {
    features[meta.cameras[i].key] = camera_feature(meta, meta.cameras[i], cameras[i]);
  }
  return features;
}

// Episodes keep their order, so a range of them stays a range.
Json exported_splits(const Json& declared, const Metadata& meta, std::span<const std::size_t> positions) {
  const auto count_before = [&](std::uint64_t index) {
    const auto index_at = [&](std::size_t at) { return static_cast<std::uint64_t>(meta.episodes[at].index); };
    return std::ranges::lower_bound(positions, index, {}, index_at) - positions.begin();
  };
  Json splits = Json::object();
  for (const auto& [name, range] : declared.items()) {
    const std::string text = range.is_string() && declared.is_object() ? range.get<std::string>() : "";
    const std::size_t colon = text.find(':');
    const auto first = ascii::to_number(text.substr(0, colon));
    const auto end = ascii::to_number(text.substr(colon + 1));
    if (first && end && count_before(*first) < count_before(*end)) {
      splits[name] = fmt::format("{}:{}", count_before(*first), count_before(*end));
    }
  }
  if (splits.empty()) splits["train"] = fmt::format("0:{}", positions.size());
  return splits;
}

// LeRobot reads the file with pandas, and wants the text as its index.
void write_tasks(const Metadata& meta, const std::filesystem::path& file) {
  const auto described = [](const char* name, const char* pandas_type, const char* numpy_type) {
    return Json{{"name", name},
                {"field_name", name},
                {"pandas_type", pandas_type},
                {"numpy_type", numpy_type},
                {"metadata", nullptr}};
  };
  const Json pandas = {
      {"index_columns", {"task"}},
      {"column_indexes", Json::array()},
      {"columns", {described("task_index", "int64", "int64"), described("task", "unicode", "object")}}};
  ParquetOutput table(file, arrow::schema({{"task_index", arrow::int64()}, {"task", arrow::utf8()}},
                                          arrow::key_value_metadata({"pandas"}, {to_text(pandas)})));
  for (const auto& [index, text] : meta.tasks) table.add({{"task_index", table.held_rows()}, {"task", *text}});
  table.finish();
}

void copy_companions(const Store& store, const std::filesystem::path& folder) {
  for (const char* path : {"LICENSE", "meta/modality.json", "meta/subtasks.parquet"}) {
    const SharedSource file = find_optional_file(store, path);
    if (file && file->size() <= kMaxMetaJsonBytes) write_file(folder / path, file->read_all());
  }
}

void write_json_file(const std::filesystem::path& file, const Json& json) {
  write_file(file, as_bytes(to_text(json, 4) + "\n"));
}

}  // namespace

void write_meta_files(const EpisodeReader& source, std::span<const std::size_t> positions,
                      std::span<const DataColumn> columns, std::span<const CameraFormat> cameras,
                      const std::filesystem::path& folder) {
  const Metadata& meta = source.meta();
  Json declared;
  read_meta_json(source.store(), "meta/info.json", declared);
  std::int64_t frames = 0;
  for (const std::size_t position : positions) frames += meta.episodes[position].length;
  const bool has_video = std::ranges::any_of(meta.cameras, &Camera::is_video);
  Json info = {{"codebase_version", "v3.0"},
               {"robot_type", declared["robot_type"]},
               {"total_episodes", positions.size()},
               {"total_frames", frames},
               {"total_tasks", meta.tasks.size()},
               {"chunks_size", lerobot_layout::kFilesPerChunk},
               {"data_files_size_in_mb", lerobot_layout::kDataFileBytes / kMiB},
               {"video_files_size_in_mb", lerobot_layout::kVideoFileBytes / kMiB},
               {"fps", whole_if_possible(meta.fps)},
               {"splits", exported_splits(declared["splits"], meta, positions)},
               {"data_path", lerobot_layout::kDataPath},
               {"video_path", has_video ? Json(lerobot_layout::kVideoPath) : Json()},
               {"features", exported_features(meta, columns, cameras)}};
  if (declared.contains("tools")) info["tools"] = declared["tools"];
  write_json_file(folder / "meta/info.json", info);
  write_tasks(meta, folder / "meta/tasks.parquet");
  copy_companions(source.store(), folder);

  const SharedStore written = open_store(folder.string());
  write_json_file(folder / "meta/stats.json",
                  from_text(read_statistics(*written, read_metadata(*written), DepthUnit::as_recorded)));
}

std::vector<std::string> foreign_episode_columns(const EpisodeReader& source) {
  std::set<std::string> names;
  const auto note = [&names](std::string_view name) {
    const auto starts_it = [name](const char* start) { return name.starts_with(start); };
    const bool is_standard = name == "episode_index" || name == "tasks" || name == "length" ||
                             std::ranges::any_of(std::array{"data", "videos", "stats", "meta", "__"}, starts_it);
    if (!is_standard) names.emplace(name);
    return false;
  };
  const Store& store = source.store();
  if (source.meta().is_v3) {
    const std::string path = episode_table_files(store).front();
    static_cast<void>(ParquetFile(store.open(path), store.name_of(path), note));
  } else {
    read_meta_lines(store, "meta/episodes.jsonl", [&note](const Json& line, const std::string&) {
      for (const auto& member : line.items()) note(member.key());
    });
  }
  return {names.begin(), names.end()};
}

}  // namespace ommat
