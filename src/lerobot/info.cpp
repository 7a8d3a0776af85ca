#include <algorithm>
#include <utility>

#include "base/ascii.h"
#include "base/json.h"
#include "lerobot/meta_json.h"
#include "lerobot/metadata.h"
#include "lerobot/parquet_file.h"
#include "storage/store.h"

namespace ommat {
namespace {

constexpr double kLeastDatasetFps = 0.001;
constexpr double kMostDatasetFps = 100'000;

void read_version(const Json& info, const std::string& name, Metadata& meta) {
  if (const std::string storage = ascii::lower(text_at(info, "storage_format")); storage == "lance") {
    throw bad_input(
        "{}: the dataset is stored in Lance, and only Parquet and MP4 files are read; use such a copy of it", name);
  }
  const std::string given = ascii::lower(ascii::trim(text_at(info, "codebase_version")));
  meta.version = given.starts_with('v') ? given : "v" + given;
  meta.is_v3 = meta.version == "v3.0" || meta.version == "v3.1";
  if (!meta.is_v3 && meta.version != "v2.0" && meta.version != "v2.1") {
    throw bad_input(
        "{}: codebase_version is '{}', and v2.0, v2.1 and v3.0 are read; convert the dataset, or update ommat", name,
        ascii::printable(given));
  }
}

Feature read_feature(const std::string& key, const Json& entry, const std::string& name) {
  Feature feature{key, text_at(entry, "dtype"), {}, to_text(entry)};
  if (feature.dtype.empty()) throw Damage(flaw::kMetadata, "{}: the feature '{}' has no dtype; add it", name, key);
  for (const Json& extent : json_at(entry, "shape")) {
    feature.shape.push_back(extent.is_number() ? as_count(extent.get<double>()).value_or(0) : 0);
  }
  return feature;
}

Size declared_size(const RowShape& shape) {
  if (shape.size() < 2) return {};
  const std::size_t height = shape.size() == 3 && shape[0] <= 4 && shape[2] > 4 ? 1 : 0;
  const auto side = [](std::int64_t extent) { return static_cast<int>(std::min<std::int64_t>(extent, 65'535)); };
  return {side(shape[height + 1]), side(shape[height])};
}

DepthScale read_depth_scale(const Feature& feature, const Json& details, const std::string& name) {
  DepthScale depth{.is_video = feature.dtype == "video"};
  depth.least = number_at(details, "video.depth_min").value_or(depth.least);
  depth.most = number_at(details, "video.depth_max").value_or(depth.most);
  depth.shift = number_at(details, "video.shift").value_or(depth.shift);
  depth.is_logarithmic = json_at(details, "video.use_log") != false;
  const std::string unit = text_at(details, "depth_unit");
  if (!unit.empty() && unit != "m" && unit != "mm") {
    throw Damage(flaw::kMetadata, "{}: '{}' has the depth_unit '{}'; give 'm' or 'mm'", name, feature.name,
                 ascii::printable(unit));
  }
  if (!unit.empty()) depth.millimetres_per_unit = unit == "m" ? 1000 : 1;
  return depth;
}

void add_camera(const Feature& feature, const Json& entry, const std::string& name, Metadata& meta) {
  Json details = camera_details(entry);
  const bool is_depth = details["is_depth_map"] == true || details["video.is_depth_map"] == true;
  meta.cameras.push_back({feature.name, feature.dtype == "video", is_depth, declared_size(feature.shape)});
  meta.camera_files.push_back({text_at(details, "video.codec")});
  if (is_depth) meta.depth_scales[feature.name] = read_depth_scale(feature, details, name);
}

PathTemplate read_template(const Json& info, std::string_view key, const std::string& name) {
  const std::string text = text_at(info, key);
  if (text.empty()) throw Damage(flaw::kMetadata, "{}: has no {}; add it, or get a new copy", name, key);
  return {text, fmt::format("{}: {}", name, key)};
}

void add_task(Metadata& meta, std::optional<double> number, std::string text, const std::string& where) {
  const std::optional<std::int64_t> index = as_count(number);
  if (!index) throw Damage(flaw::kMetadata, "{}: a task has no whole task_index; fix it, or get a new copy", where);
  const auto task = std::make_shared<const std::string>(std::move(text));
  if (*meta.tasks.emplace(*index, task).first->second != *task) {
    throw Damage(flaw::kMetadata, "{}: two tasks have the task_index {}; keep one", where, *index);
  }
}

bool read_task_table(const Store& store, Metadata& meta) {
  constexpr std::string_view kPath = "meta/tasks.parquet";
  const SharedSource source = store.find(kPath);
  if (!source) return false;
  const ParquetFile file(source, store.name_of(kPath), [](std::string_view) { return true; });
  file.read_all([&](const RowBlock& block) {
    const auto indices = block.scalars("task_index");
    auto texts = block.strings("task");
    if (!texts) texts = block.strings("__index_level_0__");  // a pandas index without a name
    if (!indices || !texts) {
      throw Damage(flaw::kMetadata, "{}: needs a task_index and a task's text in every row; get a new copy",
                   file.name());
    }
    for (std::size_t row = 0; row < texts->size(); ++row) {
      add_task(meta, (*indices)[row], std::move((*texts)[row]), file.name());
    }
  });
  return true;
}

bool read_task_lines(const Store& store, Metadata& meta) {
  return read_meta_lines(store, "meta/tasks.jsonl", [&](const Json& line, const std::string& where) {
    add_task(meta, number_at(line, "task_index"), text_at(line, "task"), where);
  });
}

}  // namespace

Error no_dataset(const Store& store) {
  return bad_input("{}: has no meta/info.json, so it is no LeRobot dataset; give the folder that holds meta/ and data/",
                   store.name());
}

void read_info(const Store& store, Metadata& meta) {
  constexpr std::string_view kPath = "meta/info.json";
  const std::string name = store.name_of(kPath);
  Json info;
  if (!read_meta_json(store, kPath, info)) throw no_dataset(store);
  read_version(info, name, meta);

  meta.fps = number_at(info, "fps").value_or(0);
  if (!(meta.fps >= kLeastDatasetFps && meta.fps <= kMostDatasetFps)) {
    throw Damage(flaw::kMetadata, "{}: needs an fps from {} to {}; fix it", name, kLeastDatasetFps, kMostDatasetFps);
  }
  if (const auto size = as_count(number_at(info, "chunks_size")); size && *size > 0) meta.chunk_size = *size;
  meta.total_episodes = as_count(number_at(info, "total_episodes"));
  meta.total_frames = as_count(number_at(info, "total_frames"));

  const Json& features = info["features"];
  if (!features.is_object()) throw Damage(flaw::kMetadata, "{}: has no features; get a new copy", name);
  for (const auto& [key, entry] : features.items()) {
    const Feature& feature = meta.features.emplace_back(read_feature(key, entry, name));
    if (feature.is_camera()) add_camera(feature, entry, name, meta);
  }
  meta.data_path = read_template(info, "data_path", name);
  if (std::ranges::any_of(meta.cameras, &Camera::is_video)) meta.video_path = read_template(info, "video_path", name);
}

void read_tasks(const Store& store, Metadata& meta) {
  if ((meta.is_v3 && read_task_table(store, meta)) || read_task_lines(store, meta)) return;
  throw Damage(flaw::kMissingFile, "{}: is missing; get a whole copy of the dataset",
               store.name_of(meta.is_v3 ? "meta/tasks.parquet" : "meta/tasks.jsonl"));
}

}  // namespace ommat
