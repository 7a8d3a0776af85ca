#pragma once

#include <cstdint>
#include <mutex>
#include <span>
#include <utility>
#include <vector>

#include "base/byte_source.h"
#include "base/units.h"

namespace ommat {

// Reads ahead: turns the many small reads of a parser that moves forward through known ranges into a few large ones.
class RangeReader final : public ByteSource {
 public:
  // `ranges` come in rising order. `parts` is empty, or has a source for each range, which is read at the file's own
  // offsets and must outlive the reader. `file` serves the rest.
  RangeReader(SharedSource file, std::vector<ByteRange> ranges, std::span<const SharedSource> parts = {},
              std::uint64_t block_bytes = 4 * kMiB)
      : file_(std::move(file)), ranges_(std::move(ranges)), parts_(parts), block_bytes_(block_bytes) {}

  [[nodiscard]] std::uint64_t size() const override { return file_->size(); }
  void read(std::uint64_t offset, std::span<std::uint8_t> into) const override;

 private:
  SharedSource file_;
  std::vector<ByteRange> ranges_;
  std::span<const SharedSource> parts_;
  std::uint64_t block_bytes_;
  mutable std::mutex mutex_;
  mutable Bytes block_;
  mutable std::uint64_t block_start_ = 0;
};

}  // namespace ommat
