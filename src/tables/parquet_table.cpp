#include <arrow/array/array_binary.h>
#include <arrow/extension_type.h>
#include <arrow/record_batch.h>
#include <arrow/scalar.h>
#include <arrow/type.h>
#include <arrow/type_traits.h>
#include <arrow/util/key_value_metadata.h>
#include <parquet/arrow/reader.h>
#include <parquet/exception.h>
#include <parquet/file_reader.h>
#include <parquet/metadata.h>

#include <algorithm>
#include <map>
#include <utility>

#include "base/ascii.h"
#include "base/base64.h"
#include "base/error.h"
#include "base/json.h"
#include "base/utf8.h"
#include "tables/arrow_source.h"
#include "tables/formats.h"

namespace ommat {
namespace {

constexpr std::int64_t kTableBatchRows = 128;
constexpr auto kTableBatchBytes = static_cast<std::int64_t>(4 * kMiB);  // A row may hold a picture.
constexpr auto kTableColumnBufferBytes = static_cast<std::int64_t>(256 * kKiB);

std::string text_or_data_url(std::string_view bytes) {
  if (is_utf8(bytes) && bytes.find('\0') == std::string_view::npos) return std::string(bytes);
  return to_base64(as_bytes(bytes), "data:application/octet-stream;base64,");
}

// Arrow would write 12345678901, as pandas keeps it in a column with gaps, with an exponent.
std::string text_of_scalar(const arrow::Scalar& scalar) {
  if (const auto* number = dynamic_cast<const arrow::DoubleScalar*>(&scalar)) return fmt::to_string(number->value);
  return scalar.ToString();
}

CellType cell_type_of(const arrow::DataType& type, int depth = 0) {
  if (depth > kMaxJsonDepth) return CellType::json;
  if (const auto* coded = dynamic_cast<const arrow::DictionaryType*>(&type)) {
    return cell_type_of(*coded->value_type(), depth + 1);
  }
  if (const auto* wrapped = dynamic_cast<const arrow::ExtensionType*>(&type)) {
    return cell_type_of(*wrapped->storage_type(), depth + 1);
  }
  const arrow::Type::type id = type.id();
  if (arrow::is_binary(id) || id == arrow::Type::BINARY_VIEW || id == arrow::Type::FIXED_SIZE_BINARY) {
    return CellType::binary;
  }
  if (arrow::is_integer(id)) return id == arrow::Type::UINT64 ? CellType::text : CellType::integer;
  if (arrow::is_floating(id)) return CellType::real;
  if (type.num_fields() == 0) return id == arrow::Type::BOOL ? CellType::boolean : CellType::text;
  const auto holds_bytes = [depth](const auto& field) {
    return cell_type_of(*field->type(), depth + 1) == CellType::binary;
  };
  return std::ranges::any_of(type.fields(), holds_bytes) ? CellType::binary : CellType::json;
}

class ParquetTable final : public Table {
 public:
  ParquetTable(SharedSource source, std::string name, std::stop_token stop) : stop_(std::move(stop)) {
    name_ = std::move(name);
    row_noun_ = "row";
    file_ = value_of(open_parquet_stream(std::move(source), kTableColumnBufferBytes));
    footer_ = file_->parquet_reader()->metadata();
    require(file_->GetSchema(&schema_));
    columns_ = schema_->field_names();
    if (columns_.size() > kMaxTableColumns) {
      throw bad_input("{}: has {} columns, and the limit is {}", name_, columns_.size(), kMaxTableColumns);
    }
    for (const auto& field : schema_->fields()) types_.push_back(cell_type_of(*field->type()));
    row_count_ = static_cast<std::uint64_t>(footer_->num_rows());
    is_read_.assign(columns_.size(), true);
    paths_start_at_ = footer_value("ommat.paths_start_at");
    read_class_names();
  }

  bool next(TableRow& row) override {
    if (!reach_next_row()) return false;
    const auto index = static_cast<std::int64_t>(next_row_ - batch_start_);
    row.line = ++next_row_;
    row.cells.assign(columns_.size(), std::nullopt);
    int read = 0;
    for (std::size_t column = 0; column < columns_.size(); ++column) {
      if (is_read_[column]) row.cells[column] = cell_of(*batch_->column(read++), index);
    }
    for (const auto& [column, names] : class_names_) name_class(row, column, names);
    return true;
  }

  void skip(std::uint64_t rows) override { next_row_ += std::min(rows, row_count_ - next_row_); }
  [[nodiscard]] bool is_columnar() const override { return true; }

  void read_only(const std::vector<std::size_t>& columns) override {
    is_read_.assign(columns_.size(), false);
    for (const std::size_t column : columns) is_read_.at(column) = true;
  }

 private:
  bool reach_next_row() try {
    if (next_row_ >= row_count_) return false;
    if (next_row_ >= group_end_) open_row_group();
    while (next_row_ >= batch_end_) {
      if (stop_.stop_requested()) throw cancelled();
      require(batches_->ReadNext(&batch_));
      if (!batch_) throw damaged(fmt::format("{} of {} rows", batch_end_, row_count_));
      require(batch_->ValidateFull());
      batch_start_ = std::exchange(batch_end_, batch_end_ + static_cast<std::uint64_t>(batch_->num_rows()));
    }
    return true;
  } catch (const parquet::ParquetException& error) {
    throw damaged(error.what());
  }

  void open_row_group() {
    std::unique_ptr<parquet::RowGroupMetaData> group;
    do {
      if (++group_ >= footer_->num_row_groups()) throw damaged(fmt::format("{} of {} rows", group_end_, row_count_));
      group = footer_->RowGroup(group_);
      batch_end_ = std::exchange(group_end_, group_end_ + static_cast<std::uint64_t>(group->num_rows()));
    } while (next_row_ >= group_end_);

    const parquet::SchemaDescriptor& stored = *footer_->schema();
    std::vector<int> leaves;
    for (int leaf = 0; leaf < stored.num_columns(); ++leaf) {
      const int column = stored.group_node()->FieldIndex(*stored.GetColumnRoot(leaf));
      if (is_read_.at(static_cast<std::size_t>(column))) leaves.push_back(leaf);
    }
    const std::int64_t row_bytes = group->total_byte_size() / std::max<std::int64_t>(group->num_rows(), 1);
    file_->set_batch_size(
        std::clamp<std::int64_t>(kTableBatchBytes / std::max<std::int64_t>(row_bytes, 1), 1, kTableBatchRows));
    batches_ = value_of(file_->GetRecordBatchReader({group_}, leaves));
    if (batches_->schema()->num_fields() != std::ranges::count(is_read_, true)) throw damaged("a column is missing");
  }

  [[nodiscard]] std::string footer_value(std::string_view key) const {
    const auto& values = footer_->key_value_metadata();
    return values ? values->Get(key).ValueOr("") : "";
  }

  // Hugging Face's datasets store a class as its number, and the names in the footer.
  void read_class_names() {
    const std::string text = footer_value("huggingface");
    if (text.empty()) return;
    const Json description = parse_json(text, name_ + ": its description of the columns");
    const Json& features = json_at(json_at(description, "info"), "features");
    for (std::size_t column = 0; column < columns_.size(); ++column) {
      const Json& names = json_at(json_at(features, columns_[column]), "names");
      const bool has_names = names.is_array() && std::ranges::all_of(names, &Json::is_string);
      if (!has_names || !arrow::is_integer(*schema_->fields()[column]->type())) continue;
      types_[column] = CellType::text;
      class_names_[column] = names.get<std::vector<std::string>>();
      notes_.push_back(fmt::format("{}: the numbers in '{}' are read as the names of their classes", name_,
                                   ascii::printable(columns_[column])));
    }
  }

  void name_class(TableRow& row, std::size_t column, const std::vector<std::string>& names) const {
    std::optional<std::string>& cell = row.cells[column];
    if (!cell || *cell == "-1") return cell.reset();  // a row without a label
    const std::optional<std::uint64_t> number = ascii::to_number(*cell);
    if (!number || *number >= names.size()) {
      throw bad_input("{}: '{}' is class {}, and the file names only {}; fix it, or get a new copy", place_of(row),
                      ascii::printable(columns_[column]), *cell, names.size());
    }
    cell = names[*number];
  }

  [[nodiscard]] Error damaged(std::string_view reason) const {
    return bad_input("{}: is damaged or cut short ({}); get a new copy", name_, ascii::printable(reason));
  }

  void require(const arrow::Status& status) const {
    if (!status.ok()) throw damaged(status.message());
  }

  template <typename Value>
  [[nodiscard]] Value value_of(arrow::Result<Value> result) const {
    require(result.status());
    return std::move(result).ValueUnsafe();
  }

  [[nodiscard]] std::optional<std::string> cell_of(const arrow::Array& column, std::int64_t index) const {
    if (column.IsNull(index)) return std::nullopt;
    if (column.type_id() == arrow::Type::STRING) return static_cast<const arrow::StringArray&>(column).GetString(index);
    Json value = json_of(*value_of(column.GetScalar(index)));
    if (value.is_null()) return std::nullopt;
    return value.is_string() ? std::move(value.get_ref<std::string&>()) : to_text(value);
  }

  [[nodiscard]] Json json_of(const arrow::Scalar& scalar, int depth = 0) const {
    if (depth > kMaxJsonDepth) throw bad_input("{}: nests deeper than the limit of {} levels", name_, kMaxJsonDepth);
    if (!scalar.is_valid) return nullptr;
    if (const auto* bytes = dynamic_cast<const arrow::BaseBinaryScalar*>(&scalar)) {
      return text_or_data_url(bytes->view());
    }
    if (const auto* coded = dynamic_cast<const arrow::DictionaryScalar*>(&scalar)) {
      return json_of(*value_of(coded->GetEncodedValue()), depth + 1);
    }
    if (const auto* wrapped = dynamic_cast<const arrow::ExtensionScalar*>(&scalar)) {
      return json_of(*wrapped->value, depth + 1);
    }
    if (const auto* list = dynamic_cast<const arrow::BaseListScalar*>(&scalar)) {
      Json items = Json::array();
      for (std::int64_t i = 0; i < list->value->length(); ++i) {
        items.push_back(json_of(*value_of(list->value->GetScalar(i)), depth + 1));
      }
      return items;
    }
    if (const auto* fields = dynamic_cast<const arrow::StructScalar*>(&scalar)) {
      Json object = Json::object();
      for (int i = 0; i < scalar.type->num_fields(); ++i) {
        object[scalar.type->field(i)->name()] = json_of(*fields->value[static_cast<std::size_t>(i)], depth + 1);
      }
      // How Hugging Face's datasets hold a picture.
      const bool is_file = object.size() == 2 && object.contains("bytes") && object.contains("path");
      return is_file ? std::move(object[object["bytes"].is_null() ? "path" : "bytes"]) : std::move(object);
    }
    std::string text = text_of_scalar(scalar);
    if (!arrow::is_numeric(*scalar.type) && scalar.type->id() != arrow::Type::BOOL) return text;
    if (text == "nan" || text == "-nan") return nullptr;  // A missing number, from pandas.
    return depth > 0 && is_json(text) ? from_text(text) : Json(std::move(text));
  }

  std::stop_token stop_;
  std::unique_ptr<parquet::arrow::FileReader> file_;
  std::shared_ptr<parquet::FileMetaData> footer_;
  std::shared_ptr<arrow::Schema> schema_;
  std::unique_ptr<arrow::RecordBatchReader> batches_;
  std::shared_ptr<arrow::RecordBatch> batch_;
  std::map<std::size_t, std::vector<std::string>> class_names_;  // by column
  std::vector<bool> is_read_;                                    // for each column
  int group_ = -1;
  std::uint64_t next_row_ = 0;  // this and the next three count the file's rows from 0
  std::uint64_t batch_start_ = 0;
  std::uint64_t batch_end_ = 0;
  std::uint64_t group_end_ = 0;
};

}  // namespace

std::unique_ptr<Table> open_parquet_table(SharedSource source, std::string name, const TableOptions& options) {
  return std::make_unique<ParquetTable>(std::move(source), std::move(name), options.stop);
}

}  // namespace ommat
