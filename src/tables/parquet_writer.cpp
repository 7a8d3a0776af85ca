#include <arrow/type.h>
#include <arrow/util/key_value_metadata.h>

#include <utility>

#include "base/draft_file.h"
#include "base/units.h"
#include "tables/parquet_output.h"

namespace ommat {
namespace {

constexpr std::int64_t kRowGroupRows = 65'536;
constexpr std::size_t kRowGroupBytes = 16 * kMiB;

class ParquetRowWriter final : public RowWriter {
 public:
  ParquetRowWriter(const std::filesystem::path& file, std::vector<OutputColumn> columns, std::int64_t unfinished,
                   const std::map<std::string, std::string>& metadata)
      : columns_(std::move(columns)), file_(std::make_shared<DraftFile>(file)) {
    ParquetOptions options{
        .metadata = arrow::key_value_metadata({"ommat.version", "ommat.unfinished"}, {"1", std::to_string(unfinished)}),
        .stores_arrow_schema = false};
    for (const auto& [name, value] : metadata) options.metadata->Append(name, value);
    arrow::FieldVector fields;
    for (const OutputColumn& column : columns_) {
      fields.push_back(arrow::field(column.name, arrow_type_of(column)));
      if (column.type != OutputColumn::Type::vector) continue;
      options.stores_arrow_schema = true;  // Parquet's own lists have no fixed size
      options.incompressible.push_back(column.name + ".list.element");
    }
    output_.emplace(std::shared_ptr<const Descriptor>(file_, &file_->draft()), arrow::schema(fields), options);
  }

  void add(const OutputRow& row) override {
    output_->add(columns_, row);
    for (std::size_t i = 0; i < row.size(); ++i) {
      const auto* text = std::get_if<std::string>(&row[i]);
      bytes_ += text != nullptr ? text->size() : columns_[i].size * sizeof(float);
    }
    if (output_->held_rows() < kRowGroupRows && bytes_ < kRowGroupBytes) return;
    output_->end_group();
    bytes_ = 0;
  }

  void finish() override {
    output_->finish();
    file_->publish();
  }

 private:
  std::vector<OutputColumn> columns_;
  std::shared_ptr<DraftFile> file_;
  std::optional<ParquetOutput> output_;
  std::size_t bytes_ = 0;  // of the open row group's texts and vectors
};

}  // namespace

std::unique_ptr<RowWriter> open_parquet_writer(const std::filesystem::path& file, std::vector<OutputColumn> columns,
                                               std::int64_t unfinished,
                                               const std::map<std::string, std::string>& metadata) {
  return std::make_unique<ParquetRowWriter>(file, std::move(columns), unfinished, metadata);
}

}  // namespace ommat
