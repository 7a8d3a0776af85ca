#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/byte_source.h"
#include "base/units.h"
#include "lerobot/row_block.h"

namespace parquet {
class FileMetaData;
}

namespace ommat {

inline constexpr std::uint64_t kMaxRowGroupBytes = 4 * kGiB;  // of the columns that are read, uncompressed
inline constexpr std::int64_t kMaxRowGroupRows = 100'000'000;

// The footer of a Parquet file, of which some columns are wanted. Everything runs on the caller's thread, and any
// number of threads may use one.
class ParquetFile {
 public:
  using Wanted = std::function<bool(std::string_view column)>;
  using OnGroup = std::function<void(RowBlock)>;

  struct Bounds {
    double least = 0;
    double most = 0;
  };

  ParquetFile(SharedSource source, std::string name, const Wanted& wanted);

  // The same file, with other columns wanted.
  [[nodiscard]] ParquetFile with(const Wanted& wanted) const;

  [[nodiscard]] const SharedSource& source() const { return source_; }
  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] int groups() const;
  [[nodiscard]] std::int64_t rows(int group) const;
  [[nodiscard]] bool has(std::string_view column) const;

  // Of a numeric column in a row group, if the writer noted them.
  [[nodiscard]] std::optional<Bounds> bounds(int group, const std::string& column) const;

  // What reading these row groups needs, in rising order. Ranges at most `gap` bytes apart are joined.
  [[nodiscard]] std::vector<ByteRange> ranges(std::span<const int> groups, std::uint64_t gap) const;

  // The first overload reads from `bytes` instead of the file's own source.
  void read(std::span<const int> groups, const ByteSource& bytes, const OnGroup& on_group) const;
  void read(std::span<const int> groups, const OnGroup& on_group) const;
  void read_all(const OnGroup& on_group) const;

  [[nodiscard]] std::size_t memory_bytes() const;

 private:
  void select_columns(const Wanted& wanted);

  SharedSource source_;
  std::string name_;
  std::shared_ptr<parquet::FileMetaData> footer_;
  std::vector<int> leaves_;
};

}  // namespace ommat
