#include "tables/parquet_output.h"

#include <arrow/builder.h>
#include <arrow/io/interfaces.h>
#include <arrow/table.h>
#include <arrow/util/key_value_metadata.h>
#include <fcntl.h>
#include <parquet/arrow/writer.h>

#include "base/file.h"
#include "base/json.h"

namespace ommat {
namespace {

arrow::Status append_value(arrow::ArrayBuilder& builder, const Json& value) {
  if (value.is_null()) return builder.AppendNull();
  const ArrowType type = builder.type();
  switch (type->id()) {
    case arrow::Type::BOOL:
      return static_cast<arrow::BooleanBuilder&>(builder).Append(value.get<bool>());
    case arrow::Type::INT64:
      return static_cast<arrow::Int64Builder&>(builder).Append(value.get<std::int64_t>());
    case arrow::Type::FLOAT:
      return static_cast<arrow::FloatBuilder&>(builder).Append(value.get<float>());
    case arrow::Type::DOUBLE:
      return static_cast<arrow::DoubleBuilder&>(builder).Append(value.get<double>());
    case arrow::Type::STRING:
    case arrow::Type::BINARY:
      return static_cast<arrow::BinaryBuilder&>(builder).Append(value.get_ref<const std::string&>());
    case arrow::Type::LIST: {
      auto& list = static_cast<arrow::ListBuilder&>(builder);
      arrow::Status status = list.Append();
      for (const Json& item : value) status &= append_value(*list.value_builder(), item);
      return status;
    }
    case arrow::Type::STRUCT: {
      arrow::Status status = static_cast<arrow::StructBuilder&>(builder).Append();
      for (int i = 0; i < type->num_fields(); ++i) {
        status &= append_value(*builder.child(i), json_at(value, type->field(i)->name()));
      }
      return status;
    }
    default:
      return arrow::Status::NotImplemented(type->ToString());
  }
}

template <typename Builder, typename Value>
arrow::Status append_or_null(arrow::ArrayBuilder& builder, const Value* value) {
  return value != nullptr ? static_cast<Builder&>(builder).Append(*value) : builder.AppendNull();
}

// A missing vector is a list of nulls, since pyarrow 24 cannot read a null in a column of fixed-size lists.
arrow::Status append_vector(arrow::ArrayBuilder& builder, const std::vector<float>* values, std::int64_t size) {
  if (size == 0) return builder.AppendEmptyValue();
  auto& list = static_cast<arrow::FixedSizeListBuilder&>(builder);
  auto& elements = static_cast<arrow::FloatBuilder&>(*list.value_builder());
  ARROW_RETURN_NOT_OK(list.Append());
  return values != nullptr ? elements.AppendValues(values->data(), size) : elements.AppendNulls(size);
}

arrow::Status append_reals(arrow::ArrayBuilder& builder, const std::vector<double>* values) {
  if (values == nullptr) return builder.AppendNull();
  arrow::Status status = static_cast<arrow::StructBuilder&>(builder).Append();
  for (int i = 0; i < builder.num_children(); ++i) {
    status &= static_cast<arrow::DoubleBuilder&>(*builder.child(i)).Append(values->at(static_cast<std::size_t>(i)));
  }
  return status;
}

arrow::Status append_cell(arrow::ArrayBuilder& builder, const OutputColumn& column, const OutputCell& cell) {
  using Type = OutputColumn::Type;
  if (column.type == Type::integer)
    return append_or_null<arrow::Int64Builder>(builder, std::get_if<std::int64_t>(&cell));
  if (column.type == Type::real) return append_or_null<arrow::DoubleBuilder>(builder, std::get_if<double>(&cell));
  if (column.type == Type::boolean) return append_or_null<arrow::BooleanBuilder>(builder, std::get_if<bool>(&cell));
  if (column.type == Type::reals) return append_reals(builder, std::get_if<std::vector<double>>(&cell));
  if (column.type == Type::vector) {
    return append_vector(builder, std::get_if<std::vector<float>>(&cell), static_cast<std::int64_t>(column.size));
  }
  return append_or_null<arrow::StringBuilder>(builder, std::get_if<std::string>(&cell));
}

}  // namespace

void require_ok(const arrow::Status& status) {
  if (status.IsOutOfMemory()) throw std::bad_alloc();
  if (!status.ok()) throw failure("a table cannot be built: {}", status.message());
}

// Arrow's own allocator starts a thread, and keeps what is freed.
ColumnBuilder::ColumnBuilder(const ArrowType& type)
    : builder_(value_of(arrow::MakeBuilder(type, arrow::system_memory_pool()))) {}

void ColumnBuilder::add(const Json& value) { require_ok(append_value(*builder_, value)); }

void ColumnBuilder::add(const OutputColumn& column, const OutputCell& cell) {
  require_ok(append_cell(*builder_, column, cell));
}

ArrowArray ColumnBuilder::take() { return value_of(builder_->Finish()); }

ArrowType arrow_type_of(const OutputColumn& column) {
  using Type = OutputColumn::Type;
  if (column.type == Type::integer) return arrow::int64();
  if (column.type == Type::real) return arrow::float64();
  if (column.type == Type::boolean) return arrow::boolean();
  if (column.type == Type::vector) {
    const auto size = static_cast<std::int32_t>(column.size);
    return size > 0 ? arrow::fixed_size_list(arrow::float32(), size) : arrow::list(arrow::float32());
  }
  if (column.type != Type::reals) return arrow::utf8();
  arrow::FieldVector members;
  for (const std::string& member : column.members) members.push_back(arrow::field(member, arrow::float64()));
  return arrow::struct_(members);
}

ArrowType picture_type() { return arrow::struct_({{"bytes", arrow::binary()}, {"path", arrow::utf8()}}); }

std::shared_ptr<arrow::Schema> schema_with_features(arrow::FieldVector fields, const Json& features) {
  const Json description = {{"info", {{"features", features}}}};
  return arrow::schema(std::move(fields), arrow::key_value_metadata({"huggingface"}, {to_text(description)}));
}

// Keeps a disk's error from Parquet, which would reword it.
class ParquetOutput::Stream final : public arrow::io::OutputStream {
 public:
  explicit Stream(std::shared_ptr<const Descriptor> file) : file_(std::move(file)) {}

  arrow::Status Write(const void* data, std::int64_t size) override {
    position_ += size;
    try {
      if (!error_) file_->write({static_cast<const std::uint8_t*>(data), static_cast<std::size_t>(size)});
    } catch (const Error& error) {
      error_ = error;
    }
    return arrow::Status::OK();
  }
  using arrow::io::OutputStream::Write;

  arrow::Status Close() override { return arrow::Status::OK(); }
  [[nodiscard]] bool closed() const override { return false; }
  [[nodiscard]] arrow::Result<std::int64_t> Tell() const override { return position_; }

  void require_written() const {
    if (error_) throw Error(*error_);
  }

 private:
  std::shared_ptr<const Descriptor> file_;
  std::int64_t position_ = 0;
  std::optional<Error> error_;
};

ParquetOutput::ParquetOutput(const std::filesystem::path& file, std::shared_ptr<arrow::Schema> schema)
    : ParquetOutput(std::make_shared<Descriptor>(with_folders_made(file), O_WRONLY | O_CREAT | O_EXCL),
                    std::move(schema), {}) {}

ParquetOutput::ParquetOutput(std::shared_ptr<const Descriptor> file, std::shared_ptr<arrow::Schema> schema,
                             const ParquetOptions& options)
    : schema_(std::move(schema)), stream_(std::make_shared<Stream>(std::move(file))) {
  arrow::MemoryPool* pool = arrow::system_memory_pool();
  parquet::WriterProperties::Builder properties;
  properties.memory_pool(pool)->compression(parquet::Compression::SNAPPY);
  for (const std::string& path : options.incompressible) {
    properties.compression(path, parquet::Compression::UNCOMPRESSED)
        ->disable_dictionary(path)
        ->disable_statistics(path);
  }
  parquet::ArrowWriterProperties::Builder of_arrow;
  if (options.stores_arrow_schema) of_arrow.store_schema();
  writer_ = value_of(parquet::arrow::FileWriter::Open(*schema_, pool, stream_, properties.build(), of_arrow.build()));
  if (options.metadata) require_ok(writer_->AddKeyValueMetadata(options.metadata));
}

ColumnBuilder& ParquetOutput::held(std::size_t column) {
  if (column == held_.size()) held_.emplace_back(schema_->fields()[column]->type());
  return held_[column];
}

void ParquetOutput::add(const Json& row) {
  const arrow::FieldVector& fields = schema_->fields();
  for (std::size_t i = 0; i < fields.size(); ++i) held(i).add(json_at(row, fields[i]->name()));
  ++held_rows_;
}

void ParquetOutput::add(const std::vector<OutputColumn>& columns, const OutputRow& row) {
  for (std::size_t i = 0; i < row.size(); ++i) held(i).add(columns[i], row[i]);
  ++held_rows_;
}

void ParquetOutput::end_group() {
  if (std::exchange(held_rows_, 0) == 0) return;
  arrow::ArrayVector columns;
  for (ColumnBuilder& column : held_) columns.push_back(column.take());
  write_group(columns);
}

void ParquetOutput::write_group(const arrow::ArrayVector& columns) {
  const std::shared_ptr<arrow::Table> table = arrow::Table::Make(schema_, columns);
  require_ok(writer_->WriteTable(*table, table->num_rows()));
  stream_->require_written();
}

std::uint64_t ParquetOutput::written_bytes() const { return static_cast<std::uint64_t>(*stream_->Tell()); }

void ParquetOutput::finish() {
  end_group();
  require_ok(writer_->Close());
  stream_->require_written();
}

}  // namespace ommat
