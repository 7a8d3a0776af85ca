#pragma once

#include <arrow/result.h>

#include <cstdint>
#include <memory>

#include "base/byte_source.h"

namespace arrow::io {
class RandomAccessFile;
}

namespace parquet::arrow {
class FileReader;
}

namespace ommat {

// Lets Arrow read `source`, on the caller's thread. What the source throws passes through Arrow as it is, so that an
// interruption or a network failure is not mistaken for a damaged file.
std::shared_ptr<arrow::io::RandomAccessFile> arrow_file(SharedSource source);

// For reading in batches and in flat memory, with `buffer_bytes` for each column. Checksums are verified.
arrow::Result<std::unique_ptr<parquet::arrow::FileReader>> open_parquet_stream(SharedSource source,
                                                                               std::int64_t buffer_bytes);

}  // namespace ommat
