#include <arrow/array/array_binary.h>
#include <arrow/io/interfaces.h>
#include <arrow/record_batch.h>
#include <arrow/scalar.h>
#include <arrow/type.h>
#include <arrow/util/base64.h>
#include <arrow/util/key_value_metadata.h>
#include <parquet/arrow/reader.h>
#include <parquet/exception.h>
#include <parquet/file_reader.h>
#include <parquet/metadata.h>
#include <parquet/properties.h>

#include <algorithm>
#include <map>
#include <utility>

#include "base/ascii.h"
#include "base/error.h"
#include "base/json.h"
#include "base/utf8.h"
#include "tables/arrow_source.h"
#include "tables/formats.h"

namespace ommat {
namespace {

constexpr std::int64_t kTableBatchRows = 128;  // A row may hold a picture.
constexpr auto kTableColumnBufferBytes = static_cast<std::int64_t>(256 * kKiB);

std::string text_or_data_url(std::string_view bytes) {
  if (is_utf8(bytes) && bytes.find('\0') == std::string_view::npos) return std::string(bytes);
  return "data:application/octet-stream;base64," + arrow::util::base64_encode(bytes);
}

// Arrow would write 12345678901, as pandas keeps it in a column with gaps, with an exponent.
std::string text_of_scalar(const arrow::Scalar& scalar) {
  if (const auto* number = dynamic_cast<const arrow::DoubleScalar*>(&scalar)) return fmt::to_string(number->value);
  return scalar.ToString();
}

// Hugging Face's datasets store a class as its number, and the names in the footer. Null for another column.
const Json* class_names_of(const Json& description, const std::string& column) {
  const Json* at = &description;
  for (const std::string_view key : std::initializer_list<std::string_view>{"info", "features", column, "names"}) {
    const auto found = at->find(key);
    if (found == at->end()) return nullptr;
    at = &*found;
  }
  return at->is_array() && std::ranges::all_of(*at, &Json::is_string) ? at : nullptr;
}

class ParquetTable final : public Table {
 public:
  ParquetTable(SharedSource source, std::string name, std::stop_token stop) : stop_(std::move(stop)) {
    name_ = std::move(name);
    row_noun_ = "row";
    parquet::ReaderProperties streamed;
    streamed.enable_buffered_stream();
    streamed.set_buffer_size(kTableColumnBufferBytes);
    streamed.set_page_checksum_verification(true);
    parquet::ArrowReaderProperties in_batches(/*use_threads=*/false);
    in_batches.set_pre_buffer(false);
    in_batches.set_batch_size(kTableBatchRows);

    parquet::arrow::FileReaderBuilder builder;
    require(builder.Open(arrow_file(std::move(source)), streamed));
    file_ = value_of(builder.properties(in_batches)->Build());
    batches_ = value_of(file_->GetRecordBatchReader());
    columns_ = batches_->schema()->field_names();
    if (columns_.size() > kMaxTableColumns) {
      throw bad_input("{}: has {} columns, and the limit is {}", name_, columns_.size(), kMaxTableColumns);
    }
    row_count_ = static_cast<std::uint64_t>(file_->parquet_reader()->metadata()->num_rows());
    read_class_names();
  }

  bool next(TableRow& row) override {
    while (!batch_ || used_ == batch_->num_rows()) {
      if (stop_.stop_requested()) throw cancelled();
      used_ = 0;
      try {
        require(batches_->ReadNext(&batch_));
      } catch (const parquet::ParquetException& error) {
        throw damaged(error.what());
      }
      if (!batch_ && rows_read_ != row_count_) throw damaged(fmt::format("{} of {} rows", rows_read_, row_count_));
      if (!batch_) return false;
      require(batch_->ValidateFull());
    }
    row.line = ++rows_read_;
    row.cells.clear();
    row.cells.reserve(columns_.size());
    for (const std::shared_ptr<arrow::Array>& column : batch_->columns()) row.cells.push_back(cell_of(*column, used_));
    for (const auto& [column, names] : class_names_) name_class(row, column, names);
    ++used_;
    return true;
  }

 private:
  void read_class_names() {
    const auto footer = file_->parquet_reader()->metadata()->key_value_metadata();
    const std::string text = footer ? footer->Get("huggingface").ValueOr("") : "";
    if (text.empty()) return;
    const Json description = parse_json(text, name_ + ": its description of the columns");
    for (std::size_t column = 0; column < columns_.size(); ++column) {
      const Json* names = class_names_of(description, columns_[column]);
      if (names == nullptr || !arrow::is_integer(*batches_->schema()->fields()[column]->type())) continue;
      class_names_[column] = names->get<std::vector<std::string>>();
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
    return depth > 0 && Json::accept(text) ? Json::parse(text) : Json(std::move(text));
  }

  std::stop_token stop_;
  std::unique_ptr<parquet::arrow::FileReader> file_;
  std::unique_ptr<arrow::RecordBatchReader> batches_;
  std::shared_ptr<arrow::RecordBatch> batch_;
  std::map<std::size_t, std::vector<std::string>> class_names_;  // by column
  std::int64_t used_ = 0;
  std::uint64_t rows_read_ = 0;
};

}  // namespace

std::unique_ptr<Table> open_parquet_table(SharedSource source, std::string name, const TableOptions& options) {
  return std::make_unique<ParquetTable>(std::move(source), std::move(name), options.stop);
}

}  // namespace ommat
