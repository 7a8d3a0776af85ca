#include "storage/range_reader.h"

#include <algorithm>

namespace ommat {

void RangeReader::read(std::uint64_t offset, std::span<std::uint8_t> into) const {
  const ByteRange wanted{offset, into.size()};
  const auto after = std::ranges::upper_bound(ranges_, offset, {}, &ByteRange::offset);
  if (after == ranges_.begin()) return file_->read(offset, into);
  const auto range = after - 1;
  if (!wanted.lies_within(range->end())) return file_->read(offset, into);
  const ByteSource& source = parts_.empty() ? *file_ : *parts_[static_cast<std::size_t>(range - ranges_.begin())];
  if (wanted.size >= block_bytes_) return source.read(offset, into);

  const std::scoped_lock lock(mutex_);
  if (offset < block_start_ || wanted.end() > block_start_ + block_.size()) {
    if (wanted == *range) return source.read(offset, into);
    block_ = source.read({offset, std::min(range->end() - offset, block_bytes_)});
    block_start_ = offset;
  }
  std::copy_n(block_.data() + (offset - block_start_), into.size(), into.data());
}

}  // namespace ommat
