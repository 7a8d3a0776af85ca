#include "lerobot/row_block.h"

#include <arrow/array.h>
#include <arrow/chunked_array.h>
#include <arrow/extension_type.h>
#include <arrow/memory_pool.h>
#include <arrow/scalar.h>
#include <arrow/table.h>
#include <arrow/util/byte_size.h>
#include <arrow/util/float16.h>
#include <arrow/visit_type_inline.h>
#include <cmath>
#include <limits>
#include <string_view>

#include "base/error.h"
#include "base/hash.h"
#include "base/json.h"

namespace ommat {
namespace {

using arrow::Type;

// One element of an array, behind any extension type and dictionary.
struct ArrowCell {
  ArrowCell(const arrow::Array& of, std::int64_t index) : array(&of), at(index) {
    if (array->type_id() == Type::EXTENSION) {
      is_json = as<arrow::ExtensionArray>().extension_type()->extension_name() == "arrow.json";
      array = as<arrow::ExtensionArray>().storage().get();
    }
    if (array->type_id() == Type::DICTIONARY && !is_null()) {
      at = as<arrow::DictionaryArray>().GetValueIndex(at);
      array = as<arrow::DictionaryArray>().dictionary().get();
    }
  }

  template <typename Typed>
  [[nodiscard]] const Typed& as() const {
    return static_cast<const Typed&>(*array);
  }

  [[nodiscard]] bool is_null() const { return array->IsNull(at); }

  const arrow::Array* array;
  std::int64_t at;
  bool is_json = false;
};

struct ArrowItems {
  const arrow::Array* array;
  std::int64_t first;
  std::int64_t count;
};

template <typename T>
using ArrayOf = typename arrow::TypeTraits<T>::ArrayType;

std::optional<ArrowItems> items_in(const ArrowCell& cell) {
  return arrow::VisitType(*cell.array->type(), [&]<typename T>(const T&) -> std::optional<ArrowItems> {
    if constexpr (arrow::is_list_like_type<T>::value) {
      const auto& list = cell.as<ArrayOf<T>>();
      return ArrowItems{list.values().get(), list.value_offset(cell.at), list.value_length(cell.at)};
    }
    return std::nullopt;
  });
}

std::optional<std::string_view> bytes_in(const ArrowCell& cell) {
  return arrow::VisitType(*cell.array->type(), [&]<typename T>(const T&) -> std::optional<std::string_view> {
    if constexpr (arrow::is_base_binary_type<T>::value || arrow::is_binary_view_like_type<T>::value ||
                  std::is_same_v<T, arrow::FixedSizeBinaryType>) {
      return cell.as<ArrayOf<T>>().GetView(cell.at);
    }
    return std::nullopt;
  });
}

std::optional<std::int64_t> integer_in(const ArrowCell& cell) {
  return arrow::VisitType(*cell.array->type(), [&]<typename T>(const T&) -> std::optional<std::int64_t> {
    if constexpr (arrow::is_integer_type<T>::value || arrow::is_boolean_type<T>::value) {
      const auto value = +cell.as<ArrayOf<T>>().Value(cell.at);  // promotes a bool to int
      if (std::in_range<std::int64_t>(value)) return static_cast<std::int64_t>(value);
    }
    return std::nullopt;
  });
}

std::optional<double> number_in(const ArrowCell& cell) {
  switch (cell.array->type_id()) {
    case Type::HALF_FLOAT:
      return arrow::util::Float16::FromBits(cell.as<arrow::HalfFloatArray>().Value(cell.at)).ToDouble();
    case Type::FLOAT:
      return cell.as<arrow::FloatArray>().Value(cell.at);
    case Type::DOUBLE:
      return cell.as<arrow::DoubleArray>().Value(cell.at);
    case Type::UINT64:
      return static_cast<double>(cell.as<arrow::UInt64Array>().Value(cell.at));
    default:
      if (const std::optional<std::int64_t> integer = integer_in(cell)) return static_cast<double>(*integer);
      return std::nullopt;
  }
}

bool is_text_type(Type::type type) { return arrow::is_string(type) || type == Type::STRING_VIEW; }

// Whether `take` accepts all that lies inside the cell's lists. Fills `shape` from the first row; the others must
// match.
template <typename Take>
bool take_elements(const ArrowCell& cell, std::size_t depth, RowShape& shape, const Take& take) {
  const std::optional<ArrowItems> items = items_in(cell);
  if (!items) return take(cell);
  if (depth == shape.size()) shape.push_back(items->count);
  if (cell.is_null() || shape[depth] != items->count) return false;
  for (std::int64_t i = 0; i < items->count; ++i) {
    if (!take_elements(ArrowCell(*items->array, items->first + i), depth + 1, shape, take)) return false;
  }
  return true;
}

// What `read` gives for each row or, with a `shape`, for each element of the rows' lists. Nothing if the column is
// absent or `read` ever gives nothing.
template <typename Value, typename Read>
std::optional<std::vector<Value>> column_values(const arrow::Table& table, const std::string& name, RowShape* shape,
                                                const Read& read) {
  const std::shared_ptr<arrow::ChunkedArray> column = table.GetColumnByName(name);
  if (!column) return std::nullopt;
  std::vector<Value> values;
  const auto take = [&](const ArrowCell& cell) {
    auto value = read(cell);
    if (value) values.emplace_back(std::move(*value));
    return value.has_value();
  };
  for (const std::shared_ptr<arrow::Array>& chunk : column->chunks()) {
    for (std::int64_t row = 0; row < chunk->length(); ++row) {
      const ArrowCell cell(*chunk, row);
      if (!(shape != nullptr ? take_elements(cell, 0, *shape, take) : take(cell))) return std::nullopt;
    }
  }
  return values;
}

void append_json_cell(std::string& json, const ArrowCell& cell) {
  const Type::type type = cell.array->type_id();
  if (cell.is_null()) {
    json += "null";
  } else if (const std::optional<ArrowItems> items = items_in(cell)) {
    json += '[';
    for (std::int64_t i = 0; i < items->count; ++i) {
      if (i > 0) json += ',';
      append_json_cell(json, ArrowCell(*items->array, items->first + i));
    }
    json += ']';
  } else if (type == Type::STRUCT) {
    const auto& fields = cell.as<arrow::StructArray>();
    json += '{';
    for (int i = 0; i < fields.num_fields(); ++i) {
      if (i > 0) json += ',';
      json += to_text(fields.type()->field(i)->name()) + ':';
      append_json_cell(json, ArrowCell(*fields.field(i), cell.at));
    }
    json += '}';
  } else if (cell.is_json) {
    json += bytes_in(cell).value_or("null");
  } else if (const std::optional<std::string_view> bytes = bytes_in(cell)) {
    json += to_text(is_text_type(type) ? std::string(*bytes) : to_hex(as_bytes(*bytes)));
  } else if (const std::optional<std::int64_t> integer = integer_in(cell)) {
    json += type == Type::BOOL ? fmt::to_string(*integer != 0) : fmt::to_string(*integer);
  } else if (const std::optional<double> number = number_in(cell)) {
    const std::string digits = std::isfinite(*number) ? fmt::to_string(*number) : "null";
    json += digits.find_first_of(".en") == std::string::npos ? digits + ".0" : digits;
  } else {
    const auto scalar = cell.array->GetScalar(cell.at);
    json += to_text(scalar.ok() ? (*scalar)->ToString() : "");
  }
}

}  // namespace

RowBlock RowBlock::join(std::span<const RowBlock> blocks) {
  std::vector<std::shared_ptr<arrow::Table>> tables;
  tables.reserve(blocks.size());
  for (const RowBlock& block : blocks) tables.push_back(block.table_);
  auto joined =
      arrow::ConcatenateTables(tables, arrow::ConcatenateTablesOptions::Defaults(), arrow::system_memory_pool());
  if (!joined.ok()) throw failure("a Parquet file's row groups cannot be joined: {}", joined.status().message());
  return RowBlock(std::move(joined).ValueUnsafe());
}

RowBlock RowBlock::slice(std::int64_t first, std::int64_t count) const { return RowBlock(table_->Slice(first, count)); }

std::int64_t RowBlock::rows() const { return table_->num_rows(); }

std::vector<std::string> RowBlock::names() const { return table_->ColumnNames(); }

bool RowBlock::has(const std::string& name) const { return table_->schema()->GetFieldIndex(name) >= 0; }

std::string RowBlock::element_type(const std::string& name) const {
  if (!has(name)) return "";
  const arrow::DataType* type = table_->schema()->GetFieldByName(name)->type().get();
  while (true) {
    if (type->id() == Type::EXTENSION) {
      type = static_cast<const arrow::ExtensionType*>(type)->storage_type().get();
    } else if (type->id() == Type::DICTIONARY) {
      type = static_cast<const arrow::DictionaryType*>(type)->value_type().get();
    } else if (arrow::is_list(type->id())) {
      type = type->field(0)->type().get();
    } else if (arrow::is_floating(type->id())) {
      return fmt::format("float{}", type->bit_width());
    } else {
      return is_text_type(type->id()) ? "string" : type->name();
    }
  }
}

std::optional<StoredNumbers> RowBlock::numbers(const std::string& name) const {
  RowShape shape;
  auto values = column_values<double>(*table_, name, &shape, [](const ArrowCell& cell) {
    const std::optional<double> number = number_in(cell);
    return number && cell.is_null() ? std::numeric_limits<double>::quiet_NaN() : number;
  });
  if (!values) return std::nullopt;
  return StoredNumbers{std::move(shape), std::move(*values)};
}

std::optional<std::vector<double>> RowBlock::scalars(const std::string& name) const {
  std::optional<StoredNumbers> stored = numbers(name);
  if (!stored || std::ssize(stored->values) != rows()) return std::nullopt;
  return std::move(stored->values);
}

std::optional<std::vector<std::int64_t>> RowBlock::integers(const std::string& name) const {
  RowShape shape;
  return column_values<std::int64_t>(
      *table_, name, &shape, [](const ArrowCell& cell) { return cell.is_null() ? std::nullopt : integer_in(cell); });
}

std::optional<std::vector<std::string>> RowBlock::strings(const std::string& name) const {
  return column_values<std::string>(
      *table_, name, nullptr, [](const ArrowCell& cell) { return cell.is_null() ? std::nullopt : bytes_in(cell); });
}

std::optional<std::vector<std::string>> RowBlock::files(const std::string& name) const {
  return column_values<std::string>(*table_, name, nullptr, [](ArrowCell cell) -> std::optional<std::string_view> {
    if (cell.array->type_id() == Type::STRUCT && !cell.is_null()) {
      const int field = cell.as<arrow::StructArray>().struct_type()->GetFieldIndex("bytes");
      if (field < 0) return std::nullopt;
      cell = ArrowCell(*cell.as<arrow::StructArray>().field(field), cell.at);
    }
    return cell.is_null() ? std::string_view() : bytes_in(cell);
  });
}

std::vector<std::string> RowBlock::json(const std::string& name) const {
  const auto text_of = [](const ArrowCell& cell) {
    std::string json;
    append_json_cell(json, cell);
    return std::optional(std::move(json));
  };
  return column_values<std::string>(*table_, name, nullptr, text_of).value_or(std::vector<std::string>());
}

std::size_t RowBlock::memory_bytes() const { return static_cast<std::size_t>(arrow::util::TotalBufferSize(*table_)); }

}  // namespace ommat
