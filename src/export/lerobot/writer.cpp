#include "export/lerobot/writer.h"

#include <arrow/type.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <set>

#include "base/json.h"
#include "export/lerobot/camera_videos.h"
#include "export/lerobot/layout.h"
#include "export/lerobot/meta_files.h"
#include "export/lerobot/statistics.h"
#include "reports/text.h"
#include "storage/store.h"

namespace ommat {
namespace {

using DataKind = DataColumn::Kind;

constexpr std::int64_t kMostGroupsInFile = 1000;  // since a file's footer is held in memory
constexpr std::int64_t kEpisodesInGroup = 100;

// The files of rows or of episodes, each of which gives way to the next when it is full.
class ParquetSeries {
 public:
  ParquetSeries(std::filesystem::path folder, std::string_view path) : folder_(std::move(folder)), path_(path, path) {}

  void set_schema(std::shared_ptr<arrow::Schema> schema) { schema_ = std::move(schema); }

  // The file that takes the next row group, or goes on with the one that is open.
  FileNumber make_room() {
    if (!file_ || file_->held_rows() == 0) ++groups_;
    if (!file_ || groups_ > kMostGroupsInFile || file_->written_bytes() >= lerobot_layout::kDataFileBytes) {
      if (file_) file_->finish();
      file_.emplace(folder_ / path_.expand(lerobot_layout::file_number(files_++)), schema_);
      groups_ = 1;
    }
    return lerobot_layout::file_number(files_ - 1);
  }

  [[nodiscard]] ParquetOutput& file() { return *file_; }

 private:
  std::filesystem::path folder_;
  PathTemplate path_;
  std::shared_ptr<arrow::Schema> schema_;
  std::optional<ParquetOutput> file_;
  std::int64_t files_ = 0;
  std::int64_t groups_ = 0;
};

ArrowType type_of_json(const Json& value) {
  if (value.is_array()) return arrow::list(type_of_json(value.front()));
  if (value.is_string()) return arrow::utf8();
  if (value.is_boolean()) return arrow::boolean();
  return value.is_number_integer() ? arrow::int64() : arrow::float64();
}

void note_file(Json& record, const std::string& prefix, FileNumber number) {
  record[prefix + "/chunk_index"] = number.chunk;
  record[prefix + "/file_index"] = number.file;
}

void note_statistics(Json& record, const std::string& feature, const Json& statistics) {
  for (const auto& [name, value] : statistics.items()) record[fmt::format("stats/{}/{}", feature, name)] = value;
}

// LeRobot cannot batch nulls, so a column of numbers that has some holds floats, with NaN in their place.
std::string answer_dtype(const EpisodeChoice& choice, std::size_t column) {
  using Type = OutputColumn::Type;
  const Type type = choice.answer_columns[column].type;
  if (type == Type::text || type == Type::json) return "string";
  const auto is_null = [column](const OutputRow& row) { return std::holds_alternative<std::monostate>(row[column]); };
  if (type == Type::real || std::ranges::any_of(choice.answers, is_null)) return "float64";
  return type == Type::boolean ? "bool" : "int64";
}

Json answer_value(Json value, const std::string& dtype) {
  if (dtype == "string") return value.is_null() ? "" : value;
  if (dtype != "float64") return value;
  if (value.is_boolean()) return value.get<bool>() ? 1.0 : 0.0;
  return value.is_null() ? std::numeric_limits<double>::quiet_NaN() : value.get<double>();
}

std::string some_names(const std::vector<std::string>& names) {
  return names.size() == 1 ? "the column " + in_quotes(names.front())
                           : fmt::format("{} columns, such as {},", names.size(), in_quotes(names.front()));
}

class LerobotWriter {
 public:
  LerobotWriter(const EpisodeReader& reader, const EpisodeChoice& choice, const std::filesystem::path& folder,
                const std::stop_token& stop)
      : reader_(reader),
        meta_(reader.meta()),
        choice_(choice),
        folder_(folder),
        stop_(stop),
        data_(folder, lerobot_layout::kDataPath),
        episodes_(folder, lerobot_layout::kEpisodesPath),
        formats_(meta_.cameras.size()) {
    for (std::size_t camera = 0; camera < meta_.cameras.size(); ++camera) {
      videos_.emplace_back(reader, camera, folder, stop);
    }
    // LeRobot finds a task by its row. Unused ones stay, since other columns may hold their indices too.
    for (const auto& [index, text] : meta_.tasks) task_rows_.emplace(index, task_rows_.size());
  }

  void add_episode(std::size_t number) {
    const std::size_t position = choice_.positions[number];
    const RowBlock rows = reader_.read_rows(position, reader_.plan_rows(position), {}).value();
    const Episode episode = reader_.make_rows(position, rows, nullptr);
    if (number == 0) plan_data(rows, episode);
    const Step step{number, rows, episode, clock_of(episode),
                    fmt::format("{}, episode {}", reader_.store().name(), episode.index)};

    Json record = {{"episode_index", number}, {"tasks", tasks_of(episode)}, {"length", episode.length()}};
    note_file(record, "data", data_.make_room());
    record["dataset_from_index"] = frames_;
    record["dataset_to_index"] = frames_ + episode.length();
    for (std::size_t camera = 0; camera < meta_.cameras.size(); ++camera) add_camera(step, camera, record);
    add_rows(step, record);
    record["source_episode_index"] = episode.index;
    add_record(number, record);
    frames_ += episode.length();
    retimed_episodes_ += step.clock.is_changed ? 1 : 0;
  }

  void finish(ExportOutcome& outcome) {
    data_.file().finish();
    episodes_.file().finish();
    for (std::size_t camera = 0; camera < videos_.size(); ++camera) {
      videos_[camera].finish();
      formats_[camera].codec = videos_[camera].codec();
    }
    write_meta_files(reader_, choice_.positions, columns_, formats_, folder_);
    outcome.exported = std::ssize(choice_.positions);
    outcome.contents = fmt::format("with {} and {}", count_of(frames_, "frame"), count_of(videos_.size(), "camera"));
    note_conversions(outcome.notes);
  }

 private:
  // The episode that is being added.
  struct Step {
    std::size_t number;  // in the export
    const RowBlock& rows;
    const Episode& episode;
    EpisodeClock clock;
    std::string where;
  };

  [[nodiscard]] bool has_column(std::string_view name) const {
    return std::ranges::count(columns_, name, &DataColumn::name) > 0;
  }

  void plan_data(const RowBlock& rows, const Episode& episode) {
    columns_ = plan_columns(meta_, rows, episode);
    for (const char* name : {kPersistentLanguage, kLanguageEvents}) {
      if (!choice_.subtasks.empty() && !has_column(name)) columns_.push_back({name, DataKind::language, "language"});
    }
    for (std::size_t i = 0; i < choice_.answer_columns.size(); ++i) {
      std::string name = choice_.answer_columns[i].name;
      // A policy takes every feature that starts so for its input or output.
      while (has_column(name) || meta_.feature(name) != nullptr || name.starts_with("action") ||
             name.starts_with("observation") || name == "task" || name == "tasks" || name == "length") {
        name.insert(0, "answer_");
      }
      columns_.push_back({std::move(name), DataKind::answer, answer_dtype(choice_, i)});
    }
    arrow::FieldVector fields;
    Json features = Json::object();
    for (const DataColumn& column : columns_) {
      fields.push_back(arrow::field(column.name, column.type()));
      if (column.kind == DataKind::picture) features[column.name] = {{"_type", "Image"}};
    }
    data_.set_schema(schema_with_features(std::move(fields), features));
  }

  // LeRobot finds a row's frame by multiplying its time with the rate, and allows a tenth of a millisecond.
  [[nodiscard]] EpisodeClock clock_of(const Episode& episode) const {
    const bool has_video = std::ranges::any_of(meta_.cameras, &Camera::is_video);
    EpisodeClock clock{episode.timestamps};
    for (const double stored : episode.timestamps) {
      const double time = has_video ? static_cast<double>(clock.exported.size()) / meta_.fps : stored;
      clock.exported.push_back(static_cast<float>(time));
      clock.is_changed |= std::abs(clock.exported.back() - static_cast<float>(stored)) > 1e-4;
    }
    return clock;
  }

  static Json tasks_of(const Episode& episode) {
    Json tasks = Json::array();
    std::set<std::string_view> seen;
    for (const auto& task : episode.tasks) {
      if (seen.insert(*task).second) tasks.push_back(*task);
    }
    return tasks;
  }

  void add_camera(const Step& step, std::size_t number, Json& record) {
    const Camera& camera = meta_.cameras[number];
    const std::size_t position = choice_.positions[step.number];
    CameraFormat& format = formats_[number];
    std::unique_ptr<const CameraFrames> frames;
    if (camera.is_video) {
      const VideoPlan plan = reader_.plan_video(position, number);
      frames = reader_.open_video(position, number, plan, plan.file->source, step.episode.timestamps, nullptr);
      const auto [file, first] =
          videos_[number].add(std::span(choice_.positions).subspan(step.number), plan, step.episode.timestamps);
      const std::string prefix = "videos/" + camera.key;
      note_file(record, prefix, file);
      record[prefix + "/from_timestamp"] = static_cast<double>(first) / meta_.fps;
      record[prefix + "/to_timestamp"] = static_cast<double>(first + step.episode.length()) / meta_.fps;
      const auto describe = [&](std::size_t, const VideoFrame& frame) {
        format.pixel_format = pixel_format_name(frame);
      };
      if (step.number == 0) frames->visit(std::array<std::int64_t, 1>{}, describe, stop_);
    } else {
      frames = reader_.open_pictures(position, number, step.rows);
    }
    if (step.number == 0) format.size = frames->size();
    if (const Size size = frames->size(); size != format.size) {
      throw bad_input("{}: the camera '{}' is {}x{}, and was {}x{} before; export the episodes of each size apart",
                      step.where, camera.key, size.width, size.height, format.size.width, format.size.height);
    }
    note_statistics(record, camera.key,
                    camera_statistics(*frames, meta_.depth_of(number), step.episode.length(), stop_));
  }

  [[nodiscard]] std::vector<double> counter_values(const Step& step, const std::string& name) const {
    if (name == "timestamp") return step.clock.exported;
    std::vector<double> values;
    for (std::int64_t row = 0; row < step.episode.length(); ++row) {
      const std::int64_t value = name == "frame_index"  ? row
                                 : name == "index"      ? frames_ + row
                                 : name == "task_index" ? task_rows_.at(step.episode.integer(name, row))
                                                        : static_cast<std::int64_t>(step.number);
      values.push_back(static_cast<double>(value));
    }
    return values;
  }

  [[nodiscard]] ArrowArray language_of(const Step& step, const std::string& name) const {
    std::vector<std::string> stored = step.rows.json(name);
    stored.resize(step.episode.timestamps.size(), "[]");
    const auto subtasks = choice_.subtasks.empty() ? std::span<const Subtask>() : choice_.subtasks[step.number];
    return language_column(name, stored, step.clock, subtasks, step.where);
  }

  void add_rows(const Step& step, Json& record) {
    for (const Column& column : step.episode.columns) {
      if (has_column(column.name)) continue;
      throw bad_input("{}: has a column '{}' that the export's first episode lacks; export the episodes apart",
                      step.where, column.name);
    }
    arrow::ArrayVector arrays;
    std::size_t answer = 0;
    for (const DataColumn& column : columns_) {
      if (column.kind == DataKind::answer) {
        const Json& value = record[column.name] =
            answer_value(json_of(choice_.answer_columns[answer], choice_.answers[step.number][answer]), column.dtype);
        ColumnBuilder repeated(column.type());
        for (std::int64_t row = 0; row < step.episode.length(); ++row) repeated.add(value);
        arrays.push_back(repeated.take());
        ++answer;
      } else if (column.kind == DataKind::counter) {
        arrays.push_back(number_column(column, counter_values(step, column.name), step.where));
      } else {
        arrays.push_back(column.kind == DataKind::language ? language_of(step, column.name)
                                                           : copy_column(column, step.rows, step.where));
      }
      if (column.kind != DataKind::counter && column.kind != DataKind::numbers) continue;
      const auto width = static_cast<std::size_t>(column.shape.empty() ? 1 : column.shape.back());
      note_statistics(record, column.name, column_statistics(flat_numbers(arrays.back()), width, step.rows.rows()));
    }
    data_.file().write_group(arrays);
  }

  void add_record(std::size_t number, Json& record) {
    if (number == 0) {
      note_file(record, "meta/episodes", {});
      arrow::FieldVector fields;
      for (const auto& [name, value] : record.items()) fields.push_back(arrow::field(name, type_of_json(value)));
      episodes_.set_schema(arrow::schema(std::move(fields)));
    }
    note_file(record, "meta/episodes", episodes_.make_room());
    episodes_.file().add(record);
    if (episodes_.file().held_rows() == kEpisodesInGroup) episodes_.file().end_group();
  }

  [[nodiscard]] std::vector<std::string> names_of(DataKind kind) const {
    std::vector<std::string> names;
    for (const DataColumn& column : columns_) {
      if (column.kind == kind) names.push_back(column.name);
    }
    return names;
  }

  void note_conversions(std::vector<std::string>& notes) const {
    for (std::size_t camera = 0; camera < videos_.size(); ++camera) {
      if (videos_[camera].encoded_episodes() == 0) continue;
      notes.push_back(fmt::format("encoded the camera {} again for {} whose frames could not be copied alone",
                                  in_quotes(meta_.cameras[camera].key),
                                  count_of(videos_[camera].encoded_episodes(), "episode")));
    }
    if (retimed_episodes_ > 0) {
      notes.push_back(fmt::format("set the timestamps of {} to frame_index / fps, by which LeRobot finds frames",
                                  count_of(retimed_episodes_, "episode")));
    }
    if (const auto names = names_of(DataKind::bytes); !names.empty()) {
      notes.push_back(fmt::format("wrote {} as base64, since LeRobot cannot read bytes", some_names(names)));
    }
    if (const auto names = names_of(DataKind::structure); !names.empty()) {
      notes.push_back(fmt::format("wrote {} as JSON text, since LeRobot reads no structures", some_names(names)));
    }
    if (const auto names = names_of(DataKind::answer); !names.empty()) {
      notes.push_back(without_control_characters(fmt::format("added the columns {}", fmt::join(names, ", ")), '?'));
    }
    std::vector<std::string> foreign = foreign_episode_columns(reader_);
    std::erase_if(foreign, [this](const auto& name) { return has_column(name) || name == "source_episode_index"; });
    if (!foreign.empty()) notes.push_back(fmt::format("left {} out of the table of episodes", some_names(foreign)));
  }

  const EpisodeReader& reader_;
  const Metadata& meta_;
  const EpisodeChoice& choice_;
  std::filesystem::path folder_;
  std::stop_token stop_;
  ParquetSeries data_;
  ParquetSeries episodes_;
  std::vector<CameraVideos> videos_;
  std::vector<CameraFormat> formats_;
  std::vector<DataColumn> columns_;
  std::map<std::int64_t, std::int64_t> task_rows_;
  std::int64_t frames_ = 0;
  std::int64_t retimed_episodes_ = 0;
};

// A camera's key names a folder, and comes from the dataset.
void require_plain_keys(const Dataset& dataset) {
  for (const Camera& camera : dataset.cameras()) {
    const std::filesystem::path key = camera.key;
    if (!camera.is_video || (std::ranges::count(key, "..") == 0 && camera.key.find('\0') == std::string::npos))
      continue;
    throw bad_input("the camera {} cannot name a folder; rename it, or choose others with {}", in_quotes(camera.key),
                    option::kCamera);
  }
}

}  // namespace

void write_lerobot_dataset(const Dataset& dataset, const EpisodeChoice& choice, const std::filesystem::path& folder,
                           const ExportOptions& options, ExportOutcome& outcome, const std::stop_token& stop) {
  require_plain_keys(dataset);
  LerobotWriter writer(dataset.reader(), choice, folder, stop);
  for (std::size_t number = 0; number < choice.positions.size(); ++number) {
    if (stop.stop_requested()) throw cancelled();
    options.on_progress("writing", static_cast<std::int64_t>(number), std::ssize(choice.positions));
    writer.add_episode(number);
  }
  writer.finish(outcome);
}

}  // namespace ommat
