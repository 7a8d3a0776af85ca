#pragma once

#include <arrow/result.h>
#include <arrow/type_fwd.h>

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "base/descriptor.h"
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
  // For a builder of arrow_type_of(column).
  void add(const OutputColumn& column, const OutputCell& cell);
  // Leaves it empty.
  [[nodiscard]] ArrowArray take();

 private:
  std::shared_ptr<arrow::ArrayBuilder> builder_;
};

ArrowType arrow_type_of(const OutputColumn& column);

// How Hugging Face's `datasets` stores an Image.
ArrowType picture_type();

// With the features that `datasets` cannot infer from the columns' types: {"image": {"_type": "Image"}}.
std::shared_ptr<arrow::Schema> schema_with_features(arrow::FieldVector fields, const Json& features);

struct ParquetOptions {
  std::shared_ptr<arrow::KeyValueMetadata> metadata;  // for the footer
  bool stores_arrow_schema = true;                    // with its metadata, and the types that Parquet lacks
  std::vector<std::string> incompressible;            // leaf columns without compression, dictionary or statistics
};

// A Parquet file of nested columns.
class ParquetOutput {
 public:
  // Makes a new file, and its folders.
  ParquetOutput(const std::filesystem::path& file, std::shared_ptr<arrow::Schema> schema);
  ParquetOutput(std::shared_ptr<const Descriptor> file, std::shared_ptr<arrow::Schema> schema,
                const ParquetOptions& options);

  // Rows are held until their row group ends. The first kind is an object with a value for each column.
  void add(const Json& row);
  void add(const std::vector<OutputColumn>& columns, const OutputRow& row);
  void end_group();

  // A whole row group.
  void write_group(const arrow::ArrayVector& columns);

  [[nodiscard]] std::int64_t held_rows() const { return held_rows_; }
  [[nodiscard]] std::uint64_t written_bytes() const;

  void finish();

 private:
  class Stream;

  ColumnBuilder& held(std::size_t column);

  std::shared_ptr<arrow::Schema> schema_;
  std::shared_ptr<Stream> stream_;
  std::shared_ptr<parquet::arrow::FileWriter> writer_;
  std::vector<ColumnBuilder> held_;
  std::int64_t held_rows_ = 0;
};

}  // namespace ommat
