#include "tables/arrow_source.h"

#include <arrow/buffer.h>
#include <arrow/io/interfaces.h>
#include <arrow/memory_pool.h>
#include <parquet/arrow/reader.h>

#include <algorithm>
#include <cstdint>
#include <utility>

namespace ommat {
namespace {

class ArrowSource final : public arrow::io::RandomAccessFile {
 public:
  explicit ArrowSource(SharedSource source) : source_(std::move(source)) {}

  arrow::Status Close() override { return arrow::Status::OK(); }
  [[nodiscard]] bool closed() const override { return false; }
  [[nodiscard]] arrow::Result<std::int64_t> Tell() const override { return position_; }
  arrow::Result<std::int64_t> GetSize() override { return size(); }

  arrow::Status Seek(std::int64_t position) override {
    position_ = position;
    return arrow::Status::OK();
  }

  arrow::Result<std::int64_t> Read(std::int64_t count, void* into) override {
    ARROW_ASSIGN_OR_RAISE(count, available(count));
    if (count > 0) {
      source_->read(static_cast<std::uint64_t>(position_),
                    {static_cast<std::uint8_t*>(into), static_cast<std::size_t>(count)});
    }
    position_ += count;
    return count;
  }

  arrow::Result<std::shared_ptr<arrow::Buffer>> Read(std::int64_t count) override {
    ARROW_ASSIGN_OR_RAISE(count, available(count));
    ARROW_ASSIGN_OR_RAISE(std::shared_ptr<arrow::Buffer> buffer,
                          arrow::AllocateBuffer(count, arrow::system_memory_pool()));
    ARROW_RETURN_NOT_OK(Read(count, buffer->mutable_data()));
    return buffer;
  }

 private:
  [[nodiscard]] std::int64_t size() const { return static_cast<std::int64_t>(source_->size()); }

  [[nodiscard]] arrow::Result<std::int64_t> available(std::int64_t count) const {
    if (position_ < 0 || count < 0 || position_ > size()) return arrow::Status::IOError("it points outside itself");
    return std::min(count, size() - position_);
  }

  SharedSource source_;
  std::int64_t position_ = 0;
};

}  // namespace

std::shared_ptr<arrow::io::RandomAccessFile> arrow_file(SharedSource source) {
  return std::make_shared<ArrowSource>(std::move(source));
}

arrow::Result<std::unique_ptr<parquet::arrow::FileReader>> open_parquet_stream(SharedSource source,
                                                                               std::int64_t buffer_bytes) {
  parquet::ReaderProperties streamed;
  streamed.enable_buffered_stream();
  streamed.set_buffer_size(buffer_bytes);
  streamed.set_page_checksum_verification(true);
  parquet::ArrowReaderProperties in_batches(/*use_threads=*/false);
  in_batches.set_pre_buffer(false);

  parquet::arrow::FileReaderBuilder builder;
  ARROW_RETURN_NOT_OK(builder.Open(arrow_file(std::move(source)), streamed));
  return builder.properties(in_batches)->Build();
}

}  // namespace ommat
