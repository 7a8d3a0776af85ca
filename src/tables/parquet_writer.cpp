#include <arrow/buffer.h>
#include <arrow/io/interfaces.h>
#include <arrow/ipc/writer.h>
#include <arrow/result.h>
#include <arrow/type.h>
#include <arrow/util/key_value_metadata.h>
#include <parquet/arrow/schema.h>
#include <parquet/column_writer.h>
#include <parquet/file_writer.h>

#include <algorithm>
#include <utility>

#include "base/base64.h"
#include "base/draft_file.h"
#include "base/units.h"
#include "tables/row_writer.h"

namespace ommat {
namespace {

constexpr std::size_t kRowGroupRows = 65'536;
constexpr std::size_t kRowGroupBytes = 16 * kMiB;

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
  if (column.type == Type::vector) {
    using parquet::schema::GroupNode;
    const auto element = PrimitiveNode::Make("element", kOptional, parquet::Type::FLOAT);
    return GroupNode::Make(column.name, kOptional, {GroupNode::Make("list", parquet::Repetition::REPEATED, {element})},
                           parquet::LogicalType::List());
  }
  if (column.type != Type::reals) {
    return PrimitiveNode::Make(column.name, kOptional, parquet::LogicalType::String(), parquet::Type::BYTE_ARRAY);
  }
  parquet::schema::NodeVector members;
  members.reserve(column.members.size());
  for (const std::string& member : column.members) members.push_back(parquet_node({member, Type::real}));
  return parquet::schema::GroupNode::Make(column.name, kOptional, members);
}

// Parquet's lists have no fixed size; Arrow keeps that in a schema of its own, among the file's metadata.
std::string arrow_schema_of(const parquet::schema::NodePtr& root, const std::vector<OutputColumn>& columns) {
  parquet::SchemaDescriptor descriptor;
  descriptor.Init(root);
  std::shared_ptr<arrow::Schema> schema;
  PARQUET_THROW_NOT_OK(parquet::arrow::FromParquetSchema(&descriptor, &schema));
  arrow::FieldVector fields = schema->fields();
  for (std::size_t i = 0; i < columns.size(); ++i) {
    if (columns[i].size == 0) continue;
    fields[i] = fields[i]->WithType(arrow::fixed_size_list(arrow::float32(), static_cast<int>(columns[i].size)));
  }
  PARQUET_ASSIGN_OR_THROW(const auto bytes, arrow::ipc::SerializeSchema(arrow::Schema(fields)));
  return to_base64({bytes->data(), static_cast<std::size_t>(bytes->size())});
}

class ParquetRowWriter final : public RowWriter {
 public:
  ParquetRowWriter(const std::filesystem::path& file, std::vector<OutputColumn> columns, std::int64_t unfinished,
                   const std::map<std::string, std::string>& metadata)
      : columns_(std::move(columns)), file_(file) {
    parquet::schema::NodeVector fields;
    fields.reserve(columns_.size());
    for (const OutputColumn& column : columns_) fields.push_back(parquet_node(column));
    const auto schema = std::static_pointer_cast<parquet::schema::GroupNode>(
        parquet::schema::GroupNode::Make("schema", parquet::Repetition::REQUIRED, fields));
    const auto stored =
        arrow::key_value_metadata({"ommat.version", "ommat.unfinished"}, {"1", std::to_string(unfinished)});
    for (const auto& [name, value] : metadata) stored->Append(name, value);
    parquet::WriterProperties::Builder properties;
    properties.compression(parquet::Compression::SNAPPY);
    for (const OutputColumn& column : columns_) {
      if (column.type != OutputColumn::Type::vector) continue;
      const std::string path = column.name + ".list.element";
      properties.compression(path, parquet::Compression::UNCOMPRESSED)
          ->disable_dictionary(path)
          ->disable_statistics(path);
      PARQUET_THROW_NOT_OK(stored->Set("ARROW:schema", arrow_schema_of(schema, columns_)));
    }
    writer_ = parquet::ParquetFileWriter::Open(output_, schema, properties.build(), stored);
  }

  void add(const OutputRow& row) override {
    if (group_ == nullptr) group_ = writer_->AppendBufferedRowGroup();
    leaf_ = 0;
    for (std::size_t i = 0; i < row.size(); ++i) add_cell(columns_[i], row[i]);
    if (++rows_ < kRowGroupRows && bytes_ < kRowGroupBytes) return;
    std::exchange(group_, nullptr)->Close();
    rows_ = bytes_ = 0;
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
    if (column.type == Type::vector) return add_vector(std::get_if<std::vector<float>>(&cell), column.size);
    if (column.type == Type::reals) {
      const auto* reals = std::get_if<std::vector<double>>(&cell);
      for (std::size_t member = 0; member < column.members.size(); ++member) {
        add_value<parquet::DoubleWriter>(reals != nullptr ? &reals->at(member) : nullptr, /*depth=*/2);
      }
      return;
    }
    const auto* text = std::get_if<std::string>(&cell);
    const parquet::ByteArray bytes(text != nullptr ? std::string_view(*text) : "");
    bytes_ += bytes.len;
    add_value<parquet::ByteArrayWriter>(text != nullptr ? &bytes : nullptr);
  }

  // A missing vector is a list of nulls, since pyarrow 24 cannot read a null in a column of fixed-size lists.
  void add_vector(const std::vector<float>* values, std::size_t size) {
    enum Level : std::int16_t { empty_list = 1, null_element, element };
    std::vector<std::int16_t> repeats(std::max<std::size_t>(size, 1), 1);
    repeats.front() = 0;
    const std::vector<std::int16_t> levels(repeats.size(), size == 0 ? empty_list : (values ? element : null_element));
    static_cast<parquet::FloatWriter*>(group_->column(leaf_++))
        ->WriteBatch(std::ssize(levels), levels.data(), repeats.data(), values != nullptr ? values->data() : nullptr);
    bytes_ += size * sizeof(float);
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
  std::size_t rows_ = 0;   // this and the next are of the open group
  std::size_t bytes_ = 0;  // of its texts and vectors
};

}  // namespace

std::unique_ptr<RowWriter> open_parquet_writer(const std::filesystem::path& file, std::vector<OutputColumn> columns,
                                               std::int64_t unfinished,
                                               const std::map<std::string, std::string>& metadata) {
  return std::make_unique<ParquetRowWriter>(file, std::move(columns), unfinished, metadata);
}

}  // namespace ommat
