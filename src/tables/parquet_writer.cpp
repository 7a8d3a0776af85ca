#include <arrow/io/interfaces.h>
#include <arrow/result.h>
#include <arrow/util/key_value_metadata.h>
#include <parquet/column_writer.h>
#include <parquet/file_writer.h>

#include <algorithm>
#include <utility>

#include "base/draft_file.h"
#include "base/units.h"
#include "tables/row_writer.h"

namespace ommat {
namespace {

constexpr std::size_t kRowGroupRows = 65'536;
constexpr std::size_t kRowGroupTextBytes = 16 * kMiB;

// Buffers what Parquet writes, so that we write the file and report disk errors in our own words.
class BufferedOutput final : public arrow::io::OutputStream {
 public:
  arrow::Status Write(const void* data, std::int64_t size) override {
    buffer_.append(static_cast<const char*>(data), static_cast<std::size_t>(size));
    position_ += size;
    return arrow::Status::OK();
  }
  using arrow::io::OutputStream::Write;

  arrow::Status Close() override { return arrow::Status::OK(); }
  [[nodiscard]] bool closed() const override { return false; }
  [[nodiscard]] arrow::Result<std::int64_t> Tell() const override { return position_; }

  std::string take() { return std::exchange(buffer_, {}); }

 private:
  std::string buffer_;
  std::int64_t position_ = 0;
};

parquet::schema::NodePtr parquet_node(const OutputColumn& column) {
  using parquet::schema::PrimitiveNode;
  using Type = OutputColumn::Type;
  constexpr auto kOptional = parquet::Repetition::OPTIONAL;
  if (column.type == Type::integer) return PrimitiveNode::Make(column.name, kOptional, parquet::Type::INT64);
  if (column.type == Type::real) return PrimitiveNode::Make(column.name, kOptional, parquet::Type::DOUBLE);
  if (column.type == Type::boolean) return PrimitiveNode::Make(column.name, kOptional, parquet::Type::BOOLEAN);
  if (column.type != Type::reals) {
    return PrimitiveNode::Make(column.name, kOptional, parquet::LogicalType::String(), parquet::Type::BYTE_ARRAY);
  }
  parquet::schema::NodeVector members;
  members.reserve(column.members.size());
  for (const std::string& member : column.members) members.push_back(parquet_node({member, Type::real}));
  return parquet::schema::GroupNode::Make(column.name, kOptional, members);
}

class ParquetRowWriter final : public RowWriter {
 public:
  ParquetRowWriter(const std::filesystem::path& file, std::vector<OutputColumn> columns, std::int64_t unfinished)
      : columns_(std::move(columns)), file_(file) {
    parquet::schema::NodeVector fields;
    fields.reserve(columns_.size());
    for (const OutputColumn& column : columns_) fields.push_back(parquet_node(column));
    const auto schema = std::static_pointer_cast<parquet::schema::GroupNode>(
        parquet::schema::GroupNode::Make("schema", parquet::Repetition::REQUIRED, fields));
    writer_ = parquet::ParquetFileWriter::Open(
        output_, schema, parquet::WriterProperties::Builder().compression(parquet::Compression::SNAPPY)->build(),
        arrow::key_value_metadata({"ommat.version", "ommat.unfinished"}, {"1", std::to_string(unfinished)}));
  }

  void add(const OutputRow& row) override {
    if (group_ == nullptr) group_ = writer_->AppendBufferedRowGroup();
    leaf_ = 0;
    for (std::size_t i = 0; i < row.size(); ++i) add_cell(columns_[i], row[i]);
    if (++rows_ < kRowGroupRows && text_bytes_ < kRowGroupTextBytes) return;
    std::exchange(group_, nullptr)->Close();
    rows_ = text_bytes_ = 0;
    file_.draft().write(as_bytes(output_->take()));
  }

  void finish() override {
    writer_->Close();
    file_.draft().write(as_bytes(output_->take()));
    file_.publish();
  }

 private:
  void add_cell(const OutputColumn& column, const OutputCell& cell) {
    using Type = OutputColumn::Type;
    if (column.type == Type::integer) return add_value<parquet::Int64Writer>(std::get_if<std::int64_t>(&cell));
    if (column.type == Type::real) return add_value<parquet::DoubleWriter>(std::get_if<double>(&cell));
    if (column.type == Type::boolean) return add_value<parquet::BoolWriter>(std::get_if<bool>(&cell));
    if (column.type == Type::reals) {
      const auto* reals = std::get_if<std::vector<double>>(&cell);
      for (std::size_t member = 0; member < column.members.size(); ++member) {
        add_value<parquet::DoubleWriter>(reals != nullptr ? &reals->at(member) : nullptr, /*depth=*/2);
      }
      return;
    }
    const auto* text = std::get_if<std::string>(&cell);
    const parquet::ByteArray bytes(text != nullptr ? std::string_view(*text) : "");
    text_bytes_ += bytes.len;
    add_value<parquet::ByteArrayWriter>(text != nullptr ? &bytes : nullptr);
  }

  template <typename Writer>
  void add_value(const typename Writer::T* value, std::int16_t depth = 1) {
    const std::int16_t level = value != nullptr ? depth : std::int16_t{0};
    static_cast<Writer*>(group_->column(leaf_++))->WriteBatch(1, &level, nullptr, value);
  }

  std::vector<OutputColumn> columns_;
  DraftFile file_;
  std::shared_ptr<BufferedOutput> output_ = std::make_shared<BufferedOutput>();
  std::unique_ptr<parquet::ParquetFileWriter> writer_;
  parquet::RowGroupWriter* group_ = nullptr;
  int leaf_ = 0;
  std::size_t rows_ = 0;  // this and the next are of the open group
  std::size_t text_bytes_ = 0;
};

}  // namespace

std::unique_ptr<RowWriter> open_parquet_writer(const std::filesystem::path& file, std::vector<OutputColumn> columns,
                                               std::int64_t unfinished) {
  return std::make_unique<ParquetRowWriter>(file, std::move(columns), unfinished);
}

}  // namespace ommat
