#include "export/parquet_output.h"

#include <arrow/builder.h>
#include <arrow/io/interfaces.h>
#include <arrow/table.h>
#include <arrow/util/key_value_metadata.h>
#include <fcntl.h>
#include <parquet/arrow/writer.h>

#include "base/descriptor.h"
#include "base/json.h"
#include "export/draft_folder.h"

namespace ommat {
namespace {

const Json& member_or_null(const Json& object, const std::string& name) {
  static const Json kNull;
  const auto found = object.find(name);
  return found != object.end() ? *found : kNull;
}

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
        status &= append_value(*builder.child(i), member_or_null(value, type->field(i)->name()));
      }
      return status;
    }
    default:
      return arrow::Status::NotImplemented(type->ToString());
  }
}

}  // namespace

void require_ok(const arrow::Status& status) {
  if (status.IsOutOfMemory()) throw std::bad_alloc();
  if (!status.ok()) throw failure("a table of the export cannot be built: {}", status.message());
}

// Arrow's own allocator starts a thread, and keeps what is freed.
ColumnBuilder::ColumnBuilder(const ArrowType& type)
    : builder_(value_of(arrow::MakeBuilder(type, arrow::system_memory_pool()))) {}

void ColumnBuilder::add(const Json& value) { require_ok(append_value(*builder_, value)); }

ArrowArray ColumnBuilder::take() { return value_of(builder_->Finish()); }

ArrowType arrow_type_of(const OutputColumn& column) {
  using Type = OutputColumn::Type;
  if (column.type == Type::integer) return arrow::int64();
  if (column.type == Type::real) return arrow::float64();
  if (column.type == Type::boolean) return arrow::boolean();
  if (column.type != Type::reals) return arrow::utf8();
  arrow::FieldVector members;
  for (const std::string& member : column.members) members.push_back(arrow::field(member, arrow::float64()));
  return arrow::struct_(members);
}

Json json_of(const OutputColumn& column, const OutputCell& cell) {
  const auto convert = [&column]<typename Value>(const Value& value) {
    Json json;
    if constexpr (std::is_same_v<Value, std::vector<double>>) {
      for (std::size_t i = 0; i < value.size(); ++i) json[column.members[i]] = value[i];
    } else if constexpr (!std::is_same_v<Value, std::monostate>) {
      json = value;
    }
    return json;
  };
  return std::visit(convert, cell);
}

ArrowType picture_type() { return arrow::struct_({{"bytes", arrow::binary()}, {"path", arrow::utf8()}}); }

std::shared_ptr<arrow::Schema> schema_with_features(arrow::FieldVector fields, const Json& features) {
  const Json description = {{"info", {{"features", features}}}};
  return arrow::schema(std::move(fields), arrow::key_value_metadata({"huggingface"}, {to_text(description)}));
}

// Keeps a disk's error from Parquet, which would reword it.
class ParquetOutput::Stream final : public arrow::io::OutputStream {
 public:
  explicit Stream(const std::filesystem::path& path) : file_(with_folders_made(path), O_WRONLY | O_CREAT | O_EXCL) {}

  arrow::Status Write(const void* data, std::int64_t size) override {
    position_ += size;
    try {
      if (!error_) file_.write({static_cast<const std::uint8_t*>(data), static_cast<std::size_t>(size)});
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
  Descriptor file_;
  std::int64_t position_ = 0;
  std::optional<Error> error_;
};

ParquetOutput::ParquetOutput(const std::filesystem::path& file, std::shared_ptr<arrow::Schema> schema)
    : schema_(std::move(schema)), stream_(std::make_shared<Stream>(file)) {
  arrow::MemoryPool* pool = arrow::system_memory_pool();
  writer_ = value_of(parquet::arrow::FileWriter::Open(
      *schema_, pool, stream_,
      parquet::WriterProperties::Builder().memory_pool(pool)->compression(parquet::Compression::SNAPPY)->build(),
      parquet::ArrowWriterProperties::Builder().store_schema()->build()));
}

void ParquetOutput::add(const Json& row) {
  const arrow::FieldVector& fields = schema_->fields();
  for (std::size_t i = 0; i < fields.size(); ++i) {
    if (i == held_.size()) held_.emplace_back(fields[i]->type());
    held_[i].add(member_or_null(row, fields[i]->name()));
  }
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
