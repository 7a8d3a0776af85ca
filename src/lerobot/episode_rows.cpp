#include <fmt/ranges.h>
#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <functional>
#include <utility>

#include "lerobot/episode_reader.h"

namespace ommat {
namespace {

constexpr std::array<std::string_view, 4> kIndexColumns{"frame_index", "episode_index", "index", "task_index"};

template <typename Number, typename Stored>
Bytes pack_numbers(const std::vector<Stored>& values) {
  Bytes bytes(values.size() * sizeof(Number));
  for (std::size_t i = 0; i < values.size(); ++i) {
    const auto number = static_cast<Number>(values[i]);
    std::memcpy(bytes.data() + i * sizeof(Number), &number, sizeof(Number));
  }
  return bytes;
}

std::optional<Dtype> dtype_named(std::string_view name) {
  if (name == "bool") return Dtype::boolean;
  if (name.starts_with("int") || name.starts_with("uint")) return Dtype::int64;
  if (name.starts_with("float")) return Dtype::float32;
  return std::nullopt;
}

bool holds_all(Dtype dtype, const std::vector<double>& values) {
  return dtype == Dtype::float32 || std::ranges::all_of(values, [dtype](double value) {
           return dtype == Dtype::boolean ? value == 0 || value == 1 : as_count(std::abs(value)).has_value();
         });
}

class EpisodeMaker {
 public:
  EpisodeMaker(const RowBlock& rows, const Metadata& meta, std::size_t position, const std::string& where,
               std::vector<Finding>* oddities)
      : rows_(rows), meta_(meta), position_(position), where_(where), oddities_(oddities) {}

  Episode make() && {
    episode_.index = meta_.episodes[position_].index;
    for (const std::string& name : rows_.names()) {
      const Feature* feature = meta_.feature(name);
      if (feature == nullptr) note(flaw::kOddColumn, "the column '{}' is not among the features of info.json", name);
      if (feature == nullptr || !feature->is_camera()) episode_.columns.push_back(read_column(name, feature));
    }
    read_timestamps();
    add_missing_counter("frame_index", 0, 1);
    add_missing_counter("index", meta_.row_places[position_].first_index, 1);
    add_missing_counter("episode_index", episode_.index, 0);
    check_columns();
    check_counters();
    join_tasks();
    return std::move(episode_);
  }

 private:
  template <typename... Args>
  void note(Flaw kind, fmt::format_string<Args...> message, Args&&... args) const {
    if (oddities_ != nullptr) oddities_->push_back({kind, fmt::format(message, std::forward<Args>(args)...)});
  }

  [[nodiscard]] Column read_column(const std::string& name, const Feature* feature) const {
    const std::string stored = rows_.element_type(name);
    if (const std::optional<Dtype> dtype = dtype_named(stored)) {
      if (const std::optional<StoredNumbers> numbers = rows_.numbers(name)) {
        Column column = number_column(name, feature, *dtype, *numbers);
        if (feature != nullptr) compare(*feature, stored, column.shape);
        return column;
      }
    } else if (std::optional<std::vector<std::string>> strings = rows_.strings(name)) {
      return {name, stored == "string" ? Dtype::text : Dtype::binary, {}, {}, std::move(*strings)};
    }
    if (feature != nullptr && dtype_named(feature->dtype)) {
      throw Damage(flaw::kBadRows, "{}: '{}' should hold {} of one shape in every row, and does not; get a new copy",
                   where_, name, feature->dtype);
    }
    return {name, Dtype::json, {}, {}, rows_.json(name)};
  }

  // Cast to the declared dtype, unless that would change a value.
  [[nodiscard]] Column number_column(const std::string& name, const Feature* feature, Dtype stored,
                                     const StoredNumbers& numbers) const {
    const bool is_index = std::ranges::count(kIndexColumns, name) > 0;
    const std::optional<Dtype> declared = feature != nullptr ? dtype_named(feature->dtype) : std::nullopt;
    Column column{name, is_index ? Dtype::int64 : declared.value_or(stored), numbers.shape};
    const bool is_declared_scalar = feature != nullptr && (feature->shape.empty() || feature->shape == RowShape{1});
    if (column.shape == RowShape{1} && (is_index || is_declared_scalar)) column.shape.clear();

    if (column.dtype == Dtype::int64) {
      if (const std::optional<std::vector<std::int64_t>> exact = rows_.integers(name)) {
        column.numbers = pack_numbers<std::int64_t>(*exact);
        return column;
      }
    }
    if (!holds_all(column.dtype, numbers.values)) column.dtype = Dtype::float32;
    column.numbers = column.dtype == Dtype::boolean ? pack_numbers<std::uint8_t>(numbers.values)
                     : column.dtype == Dtype::int64 ? pack_numbers<std::int64_t>(numbers.values)
                                                    : pack_numbers<float>(numbers.values);
    if (oddities_ != nullptr && !std::ranges::all_of(numbers.values, [](double v) { return std::isfinite(v); })) {
      note(flaw::kOddValues, "'{}' has numbers that are missing or not finite", name);
    }
    return column;
  }

  void compare(const Feature& feature, const std::string& stored, const RowShape& shape) const {
    if (stored != feature.dtype) {
      note(flaw::kOddColumn, "'{}' is declared {}, and stored as {}", feature.name, feature.dtype, stored);
    }
    if (shape != feature.shape && !(shape.empty() && feature.shape == RowShape{1})) {
      note(flaw::kOddColumn, "'{}' is declared with the shape {}, and stored with {}", feature.name, feature.shape,
           shape);
    }
  }

  void read_timestamps() {
    std::optional<std::vector<double>> times = rows_.scalars("timestamp");
    if (!times || !std::ranges::all_of(*times, [](double time) { return std::isfinite(time); })) {
      throw Damage(flaw::kBadRows, "{}: needs a timestamp in every row; get a new copy", where_);
    }
    episode_.timestamps = std::move(*times);
    const auto back = std::ranges::adjacent_find(episode_.timestamps, std::greater_equal());
    if (back == episode_.timestamps.end()) return;
    if (std::ranges::any_of(meta_.cameras, &Camera::is_video)) {
      throw Damage(flaw::kBadRows, "{}: the timestamp goes from {:.4f} to {:.4f} s at row {}; it must rise, so fix it",
                   where_, back[0], back[1], back - episode_.timestamps.begin() + 1);
    }
    note(flaw::kOddValues, "the timestamps do not always rise");
  }

  void add_missing_counter(const std::string& name, std::int64_t first, std::int64_t step) {
    if (episode_.find(name) != nullptr) return;
    note(flaw::kOddColumn, "there is no column '{}', so rows are counted for it", name);
    std::vector<std::int64_t> values(episode_.timestamps.size());
    for (std::size_t row = 0; row < values.size(); ++row) values[row] = first + step * static_cast<std::int64_t>(row);
    episode_.columns.push_back({name, Dtype::int64, {}, pack_numbers<std::int64_t>(values)});
  }

  void check_columns() const {
    for (const Feature& feature : meta_.features) {
      if (feature.is_camera() || episode_.find(feature.name) != nullptr) continue;
      throw Damage(flaw::kBadRows, "{}: has no column '{}', which info.json declares; get a new copy, or fix info.json",
                   where_, feature.name);
    }
    for (const std::string_view name : kIndexColumns) {
      const Column* column = episode_.find(name);
      if (column != nullptr && column->dtype == Dtype::int64 && column->shape.empty()) continue;
      throw Damage(flaw::kBadRows, "{}: needs a whole {} in every row; get a new copy", where_, name);
    }
  }

  void check_counters() const {
    bool frames_count = true;
    bool indices_count = true;
    for (std::int64_t row = 0; row < episode_.length(); ++row) {
      if (const std::int64_t owner = episode_.integer("episode_index", row); owner != episode_.index) {
        throw Damage(flaw::kBadRows, "{}: row {} has the episode_index {}; is it another episode's file?", where_, row,
                     owner);
      }
      const std::int64_t frame = episode_.integer("frame_index", row);
      if (row > 0 && frame <= episode_.integer("frame_index", row - 1)) {
        throw Damage(flaw::kBadRows, "{}: row {} has the frame_index {}, so rows repeat or are out of order; fix it",
                     where_, row, frame);
      }
      frames_count = frames_count && frame == row;
      indices_count = indices_count && episode_.integer("index", row) == meta_.row_places[position_].first_index + row;
    }
    if (!frames_count) note(flaw::kOddValues, "frame_index does not count the rows from 0");
    if (!indices_count) note(flaw::kOddValues, "index does not count the dataset's rows as meta/ lists them");
  }

  void join_tasks() {
    episode_.tasks.reserve(episode_.timestamps.size());
    for (std::int64_t row = 0; row < episode_.length(); ++row) {
      const std::int64_t index = episode_.integer("task_index", row);
      const auto task = meta_.tasks.find(index);
      if (task == meta_.tasks.end()) {
        throw Damage(flaw::kUnknownTask, "{}: row {} has the task_index {}, which meta/tasks lacks; add that task",
                     where_, row, index);
      }
      episode_.tasks.push_back(task->second);
    }
  }

  const RowBlock& rows_;
  const Metadata& meta_;
  std::size_t position_;
  const std::string& where_;
  std::vector<Finding>* oddities_;
  Episode episode_;
};

}  // namespace

Episode EpisodeReader::make_rows(std::size_t position, const RowBlock& rows, std::vector<Finding>* oddities) const {
  return EpisodeMaker(rows, *meta_, position, name_of_rows(position), oddities).make();
}

}  // namespace ommat
