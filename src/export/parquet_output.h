#pragma once

#include <arrow/result.h>
#include <arrow/type_fwd.h>

#include <cstdint>
#include <filesystem>
#include <memory>
#include <vector>

#include "base/json_fwd.h"
#include "tables/row_writer.h"

namespace parquet::arrow {
class FileWriter;
}

namespace ommat {

using ArrowType = std::shared_ptr<arrow::DataType>;
using ArrowArray = std::shared_ptr<arrow::Array>;

// For calls that only a lack of memory or a mistake of ours can fail.
void require_ok(const arrow::Status& status);

template <typename Value>
Value value_of(arrow::Result<Value> result) {
  require_ok(result.status());
  return std::move(result).ValueUnsafe();
}

// Collects a column of any nested type from JSON values. A struct's absent field is null, and bytes are a string.
class ColumnBuilder {
 public:
  explicit ColumnBuilder(const ArrowType& type);

  void add(const Json& value);
  // Leaves it empty.
  [[nodiscard]] ArrowArray take();

 private:
  std::shared_ptr<arrow::ArrayBuilder> builder_;
};

ArrowType arrow_type_of(const OutputColumn& column);
Json json_of(const OutputColumn& column, const OutputCell& cell);

// How Hugging Face's `datasets` stores an Image.
ArrowType picture_type();

// With the features that `datasets` cannot infer from the columns' types: {"image": {"_type": "Image"}}.
std::shared_ptr<arrow::Schema> schema_with_features(arrow::FieldVector fields, const Json& features);

// A Parquet file of nested columns, written in place.
class ParquetOutput {
 public:
  ParquetOutput(const std::filesystem::path& file, std::shared_ptr<arrow::Schema> schema);

  // An object with a value for each column. Rows are held until their row group ends.
  void add(const Json& row);
  void end_group();

  // A whole row group.
  void write_group(const arrow::ArrayVector& columns);

  [[nodiscard]] std::int64_t held_rows() const { return held_rows_; }
  [[nodiscard]] std::uint64_t written_bytes() const;

  void finish();

 private:
  class Stream;

  std::shared_ptr<arrow::Schema> schema_;
  std::shared_ptr<Stream> stream_;
  std::shared_ptr<parquet::arrow::FileWriter> writer_;
  std::vector<ColumnBuilder> held_;
  std::int64_t held_rows_ = 0;
};

}  // namespace ommat
