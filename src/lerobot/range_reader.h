#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "base/byte_source.h"

namespace ommat {

// Turns the many small reads of a parser that moves forward through known ranges into a few large ones. For one thread.
class RangeReader final : public ByteSource {
 public:
  // `file` serves whatever lies outside the ranges, and must outlive the reader.
  explicit RangeReader(const ByteSource& file) : file_(file) {}

  // `source` has this range of the file, at the file's offsets. Ranges come in rising order.
  void add(ByteRange range, const ByteSource& source) { ranges_.push_back({range, &source}); }

  [[nodiscard]] std::uint64_t size() const override { return file_.size(); }
  void read(std::uint64_t offset, std::span<std::uint8_t> into) const override;

 private:
  struct Known {
    ByteRange range;
    const ByteSource* source;
  };

  const ByteSource& file_;
  std::vector<Known> ranges_;
  mutable std::uint64_t held_at_ = 0;
  mutable Bytes held_;
};

}  // namespace ommat
