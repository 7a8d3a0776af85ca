#include "lerobot/parquet_file.h"

#include <arrow/io/interfaces.h>
#include <arrow/memory_pool.h>
#include <arrow/table.h>
#include <parquet/arrow/reader.h>
#include <parquet/exception.h>
#include <parquet/file_reader.h>
#include <parquet/metadata.h>
#include <parquet/properties.h>
#include <parquet/schema.h>
#include <parquet/statistics.h>
#include <algorithm>
#include <numeric>
#include <utility>

#include "base/ascii.h"
#include "base/byte_reading.h"
#include "lerobot/finding.h"
#include "storage/range_reader.h"
#include "tables/arrow_source.h"

namespace ommat {
namespace {

Damage damaged_parquet(std::string_view name, std::string_view cause) {
  return {flaw::kDamagedFile, "{}: is cut short, damaged or no Parquet file ({}); get a new copy", name,
          ascii::printable(cause)};
}

template <typename Work>
auto with_parquet_errors(std::string_view name, const Work& work) {
  try {
    return work();
  } catch (const parquet::ParquetException& error) {
    throw damaged_parquet(name, error.what());
  }
}

// Arrow's own allocator starts a thread, and keeps what is freed.
std::unique_ptr<parquet::ParquetFileReader> open_parquet_reader(const ByteSource& bytes,
                                                                std::shared_ptr<parquet::FileMetaData> footer) {
  parquet::ReaderProperties properties(arrow::system_memory_pool());
  properties.set_page_checksum_verification(true);
  const SharedSource borrowed(SharedSource(), &bytes);
  return parquet::ParquetFileReader::Open(arrow_file(borrowed), properties, std::move(footer));
}

template <typename Typed>
ParquetFile::Bounds typed_bounds(const parquet::Statistics& statistics) {
  const auto& typed = static_cast<const Typed&>(statistics);
  return {static_cast<double>(typed.min()), static_cast<double>(typed.max())};
}

}  // namespace

ParquetFile::ParquetFile(SharedSource source, std::string name, const Wanted& wanted)
    : source_(std::move(source)), name_(std::move(name)) {
  constexpr std::string_view kPointer = "version https://git-lfs";
  if (source_->size() < kKiB && as_text(source_->read_all()).starts_with(kPointer)) {
    throw Damage(flaw::kDamagedFile, "{}: is a Git LFS pointer, not the file itself; run `git lfs pull`", name_);
  }
  footer_ = with_parquet_errors(name_, [&] { return open_parquet_reader(*source_, nullptr)->metadata(); });
  select_columns(wanted);
}

void ParquetFile::select_columns(const Wanted& wanted) {
  leaves_.clear();
  for (int leaf = 0; leaf < footer_->schema()->num_columns(); ++leaf) {
    if (wanted(footer_->schema()->GetColumnRoot(leaf)->name())) leaves_.push_back(leaf);
  }
}

ParquetFile ParquetFile::with(const Wanted& wanted) const {
  ParquetFile other = *this;
  other.select_columns(wanted);
  return other;
}

int ParquetFile::groups() const { return footer_->num_row_groups(); }

std::int64_t ParquetFile::rows(int group) const {
  const std::int64_t count = with_parquet_errors(name_, [&] { return footer_->RowGroup(group)->num_rows(); });
  if (count < 0 || count > kMaxRowGroupRows) {
    throw Damage(flaw::kDamagedFile, "{}: has a row group of {} rows, and the limit is {}; write smaller row groups",
                 name_, count, kMaxRowGroupRows);
  }
  return count;
}

bool ParquetFile::has(std::string_view column) const {
  return footer_->schema()->group_node()->FieldIndex(std::string(column)) >= 0;
}

std::optional<ParquetFile::Bounds> ParquetFile::bounds(int group, const std::string& column) const {
  return with_parquet_errors(name_, [&]() -> std::optional<Bounds> {
    const int leaf = footer_->schema()->ColumnIndex(column);
    if (leaf < 0) return std::nullopt;
    const std::shared_ptr<parquet::Statistics> statistics = footer_->RowGroup(group)->ColumnChunk(leaf)->statistics();
    if (!statistics || !statistics->HasMinMax()) return std::nullopt;
    switch (statistics->physical_type()) {
      case parquet::Type::INT32:
        return typed_bounds<parquet::Int32Statistics>(*statistics);
      case parquet::Type::INT64:
        return typed_bounds<parquet::Int64Statistics>(*statistics);
      case parquet::Type::DOUBLE:
        return typed_bounds<parquet::DoubleStatistics>(*statistics);
      default:
        return std::nullopt;
    }
  });
}

std::vector<ByteRange> ParquetFile::ranges(std::span<const int> groups, std::uint64_t gap) const {
  std::vector<ByteRange> chunks;
  chunks.reserve(groups.size() * leaves_.size());
  with_parquet_errors(name_, [&] {
    for (const int group : groups) {
      const std::unique_ptr<parquet::RowGroupMetaData> columns = footer_->RowGroup(group);
      std::uint64_t unpacked = 0;
      for (const int leaf : leaves_) {
        const std::unique_ptr<parquet::ColumnChunkMetaData> chunk = columns->ColumnChunk(leaf);
        std::int64_t start = chunk->data_page_offset();
        if (chunk->has_dictionary_page() && chunk->dictionary_page_offset() > 0) {
          start = std::min(start, chunk->dictionary_page_offset());
        }
        const ByteRange range{static_cast<std::uint64_t>(start),
                              static_cast<std::uint64_t>(chunk->total_compressed_size())};
        if (!range.lies_within(source_->size())) throw damaged_parquet(name_, "a column lies beyond its end");
        chunks.push_back(range);
        unpacked += std::min(static_cast<std::uint64_t>(chunk->total_uncompressed_size()), kMaxRowGroupBytes + 1);
      }
      if (unpacked > kMaxRowGroupBytes) {
        throw Damage(flaw::kDamagedFile, "{}: has a row group above the limit of {}; write one row group an episode",
                     name_, format_size(kMaxRowGroupBytes));
      }
    }
  });
  return join_ranges(std::move(chunks), gap);
}

void ParquetFile::read(std::span<const int> groups, const ByteSource& bytes, const OnGroup& on_group) const {
  if (groups.empty()) return;
  parquet::ArrowReaderProperties properties(/*use_threads=*/false);
  properties.set_pre_buffer(false);
  with_parquet_errors(name_, [&] {
    auto reader =
        parquet::arrow::FileReader::Make(arrow::system_memory_pool(), open_parquet_reader(bytes, footer_), properties);
    if (!reader.ok()) throw damaged_parquet(name_, reader.status().message());
    for (const int group : groups) {
      const std::int64_t promised = rows(group);
      if (promised == 0) continue;
      auto table = (*reader)->ReadRowGroup(group, leaves_);
      const arrow::Status status = table.ok() ? (*table)->ValidateFull() : table.status();
      if (!status.ok()) throw damaged_parquet(name_, status.message());
      if ((*table)->num_rows() != promised) throw damaged_parquet(name_, "a row group lacks rows");
      on_group(RowBlock(std::move(table).ValueUnsafe()));
    }
  });
}

void ParquetFile::read(std::span<const int> groups, const OnGroup& on_group) const {
  read(groups, RangeReader(source_, ranges(groups, 256 * kKiB)), on_group);
}

void ParquetFile::read_all(const OnGroup& on_group) const {
  std::vector<int> all(static_cast<std::size_t>(groups()));
  std::iota(all.begin(), all.end(), 0);
  read(all, on_group);
}

std::size_t ParquetFile::memory_bytes() const {
  constexpr std::size_t kParsedChunkBytes = 800;
  return footer_->size() + kParsedChunkBytes * static_cast<std::size_t>(groups()) *
                               static_cast<std::size_t>(footer_->schema()->num_columns());
}

}  // namespace ommat
