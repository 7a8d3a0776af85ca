#include "similar/vector_file.h"

#include <arrow/array/array_binary.h>
#include <arrow/array/array_nested.h>
#include <arrow/array/array_primitive.h>
#include <arrow/record_batch.h>
#include <arrow/util/key_value_metadata.h>
#include <parquet/arrow/reader.h>
#include <parquet/exception.h>
#include <parquet/file_reader.h>
#include <parquet/metadata.h>

#include "base/ascii.h"
#include "base/error.h"
#include "base/units.h"
#include "tables/arrow_source.h"

namespace ommat {
namespace {

// pandas saves the file again with large strings and plain lists, so those count too.
template <typename... Arrays>
bool with_array_as(const arrow::Array* column, const auto& body) {
  const auto call = [&body](const auto* typed) { return typed != nullptr && body(*typed); };
  return (call(dynamic_cast<const Arrays*>(column)) || ...);
}

bool visit_vector_batch(const arrow::RecordBatch& batch, const VectorVisitor& visit) {
  const auto times = std::dynamic_pointer_cast<arrow::DoubleArray>(batch.GetColumnByName("timestamp"));
  return with_array_as<arrow::StringArray, arrow::LargeStringArray>(batch.GetColumnByName("id").get(), [&](auto& ids) {
    return with_array_as<arrow::FixedSizeListArray, arrow::ListArray, arrow::LargeListArray>(
        batch.GetColumnByName("embedding").get(), [&](auto& lists) {
          const auto* values = dynamic_cast<const arrow::FloatArray*>(lists.values().get());
          for (std::int64_t row = 0; values != nullptr && row < batch.num_rows(); ++row) {
            const std::int64_t start = lists.value_offset(row);
            const std::size_t length = lists.value_length(row);
            const bool is_missing = lists.IsNull(row) || length == 0 || values->IsNull(start);
            visit({ids.GetView(row),
                   {values->raw_values() + start, is_missing ? 0 : length},
                   times ? (*times)[row] : std::nullopt});
          }
          return values != nullptr;
        });
  });
}

}  // namespace

std::map<std::string, std::string> read_vector_file(SharedSource file, const std::string& name,
                                                    const VectorVisitor& visit) try {
  PARQUET_ASSIGN_OR_THROW(const auto reader, open_parquet_stream(std::move(file), kMiB));
  reader->set_batch_size(1024);
  PARQUET_ASSIGN_OR_THROW(const auto batches, reader->GetRecordBatchReader());
  for (const auto& batch : *batches) {
    PARQUET_THROW_NOT_OK(batch.status());
    if (!visit_vector_batch(**batch, visit)) {
      throw bad_input("{}: needs a column 'id' of text and a column 'embedding' of float32 lists; run embed again",
                      name);
    }
  }

  std::map<std::string, std::string> footer;
  if (const auto pairs = reader->parquet_reader()->metadata()->key_value_metadata()) {
    for (std::int64_t i = 0; i < pairs->size(); ++i) footer[pairs->key(i)] = pairs->value(i);
  }
  return footer;
} catch (const parquet::ParquetException& error) {
  throw bad_input("{}: is damaged or cut short ({}); run embed again, which rewrites it", name,
                  ascii::printable(error.what()));
}

}  // namespace ommat
