#include "export/lerobot/columns.h"

#include <arrow/array.h>
#include <arrow/buffer.h>
#include <arrow/compute/cast.h>
#include <arrow/compute/exec.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <map>
#include <ranges>

#include "base/base64.h"
#include "base/json.h"
#include "export/lerobot/language.h"

namespace ommat {
namespace {

using ColumnKind = DataColumn::Kind;

constexpr std::size_t kMostAxes = 5;  // of an array in `datasets`
constexpr std::array kCounterNames{"timestamp", "frame_index", "episode_index", "index", "task_index"};

// Null for a name that is no type of numbers.
ArrowType number_type(const std::string& dtype) {
  static const std::map<std::string, ArrowType> kTypes = {
      {"bool", arrow::boolean()},    {"int8", arrow::int8()},       {"int16", arrow::int16()},
      {"int32", arrow::int32()},     {"int64", arrow::int64()},     {"uint8", arrow::uint8()},
      {"uint16", arrow::uint16()},   {"uint32", arrow::uint32()},   {"uint64", arrow::uint64()},
      {"float16", arrow::float16()}, {"float32", arrow::float32()}, {"float64", arrow::float64()}};
  const auto found = kTypes.find(dtype);
  return found != kTypes.end() ? found->second : nullptr;
}

// The reader keeps to the declared type unless that would change a value, and then takes floats.
std::string exported_dtype(const Column& column, const Feature* feature, const std::string& stored) {
  if (feature == nullptr || !number_type(feature->dtype)) return stored;
  return column.dtype != Dtype::float32 || feature->dtype.starts_with("float") ? feature->dtype : "float64";
}

DataColumn plan_column(const Column& column, const Feature* feature, const RowBlock& rows) {
  const std::string& name = column.name;
  if (std::ranges::count(kCounterNames, name) > 0) {
    return {name, ColumnKind::counter, name == "timestamp" ? "float32" : "int64"};
  }
  if (name == kPersistentLanguage || name == kLanguageEvents) return {name, ColumnKind::language, "language"};
  const std::string stored = rows.element_type(name);
  if (!is_string(column.dtype) && column.shape.size() <= kMostAxes && column.row_bytes() > 0) {
    const RowShape shape = column.shape == RowShape{1} ? RowShape() : column.shape;
    return {name, ColumnKind::numbers, exported_dtype(column, feature, stored), shape};
  }
  const bool is_flat = (stored == "string" || stored.find("binary") != std::string::npos) && rows.files(name);
  return {name, !is_flat ? ColumnKind::structure : stored == "string" ? ColumnKind::text : ColumnKind::bytes, "string"};
}

Error unlike_first_episode(const DataColumn& column, std::string_view where) {
  return bad_input(
      "{}: '{}' does not hold {} of the shape {}, as the export's first episode does; fix the dataset, or "
      "leave the episode out",
      where, column.name, column.dtype, column.shape.empty() ? RowShape{1} : column.shape);
}

arrow::Result<ArrowArray> cast_numbers(const arrow::Array& numbers, const ArrowType& type) {
  arrow::compute::ExecContext context(arrow::system_memory_pool());
  auto options = arrow::compute::CastOptions::Safe();
  options.allow_float_truncate = arrow::is_floating(type->id());
  return arrow::compute::Cast(numbers, type, options, &context);
}

template <typename Number>
ArrowArray shaped_numbers(const DataColumn& column, const std::vector<Number>& values, std::string_view where) {
  const typename arrow::CTypeTraits<Number>::ArrayType flat(std::ssize(values), arrow::Buffer::FromVector(values));
  arrow::Result<ArrowArray> cast = cast_numbers(flat, number_type(column.dtype));
  const bool fits = column.dtype != "bool" || std::ranges::all_of(values, [](Number n) { return n == 0 || n == 1; });
  if (cast.status().IsInvalid() || !fits) {
    throw bad_input("{}: '{}' has values that are no {}; fix its dtype in meta/info.json", where, column.name,
                    column.dtype);
  }
  ArrowArray array = value_of(std::move(cast));
  for (const std::int64_t extent : std::views::reverse(column.shape)) {
    array = value_of(arrow::FixedSizeListArray::FromArrays(array, static_cast<std::int32_t>(extent)));
  }
  return array;
}

ArrowArray copy_numbers(const DataColumn& column, const RowBlock& rows, std::string_view where) {
  const std::optional<StoredNumbers> numbers = rows.numbers(column.name);
  if (!numbers || (numbers->shape == RowShape{1} ? RowShape() : numbers->shape) != column.shape) {
    throw unlike_first_episode(column, where);
  }
  const std::optional<std::vector<std::int64_t>> exact = rows.integers(column.name);
  return exact ? shaped_numbers(column, *exact, where) : shaped_numbers(column, numbers->values, where);
}

}  // namespace

ArrowType DataColumn::type() const {
  if (kind == Kind::picture) return picture_type();
  if (kind == Kind::language) return language_type(name);
  if (dtype == "string") return arrow::utf8();
  ArrowType nested = number_type(dtype);
  for (const std::int64_t extent : std::views::reverse(shape)) {
    nested = arrow::fixed_size_list(nested, static_cast<std::int32_t>(extent));
  }
  return nested;
}

std::vector<DataColumn> plan_columns(const Metadata& meta, const RowBlock& rows, const Episode& episode) {
  std::vector<DataColumn> columns;
  for (const Feature& feature : meta.features) {
    if (feature.dtype == "image") columns.push_back({feature.name, ColumnKind::picture, feature.dtype});
    if (!feature.is_camera()) columns.push_back(plan_column(*episode.find(feature.name), &feature, rows));
  }
  for (const Column& column : episode.columns) {
    if (meta.feature(column.name) == nullptr) columns.push_back(plan_column(column, nullptr, rows));
  }
  return columns;
}

ArrowArray copy_column(const DataColumn& column, const RowBlock& rows, std::string_view where) {
  if (column.kind == ColumnKind::numbers) return copy_numbers(column, rows, where);
  std::optional<std::vector<std::string>> cells =
      column.kind == ColumnKind::structure ? rows.json(column.name) : rows.files(column.name);
  if (!cells || std::ssize(*cells) != rows.rows()) throw unlike_first_episode(column, where);
  ColumnBuilder builder(column.type());
  for (std::string& cell : *cells) {
    Json value = column.kind == ColumnKind::bytes ? to_base64(as_bytes(cell)) : std::move(cell);
    if (column.kind == ColumnKind::picture) value = {{"bytes", std::move(value)}};
    builder.add(value);
  }
  return builder.take();
}

ArrowArray number_column(const DataColumn& column, const std::vector<double>& values, std::string_view where) {
  return shaped_numbers(column, values, where);
}

std::vector<double> flat_numbers(ArrowArray column) {
  while (column->type_id() == arrow::Type::FIXED_SIZE_LIST) {
    column = static_cast<const arrow::FixedSizeListArray&>(*column).values();
  }
  const auto numbers = std::static_pointer_cast<arrow::DoubleArray>(value_of(cast_numbers(*column, arrow::float64())));
  return {numbers->raw_values(), numbers->raw_values() + numbers->length()};
}

}  // namespace ommat
