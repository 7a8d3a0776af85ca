#include "lerobot/range_reader.h"

#include <algorithm>
#include <iterator>

#include "base/units.h"

namespace ommat {

void RangeReader::read(std::uint64_t offset, std::span<std::uint8_t> into) const {
  constexpr std::uint64_t kMaxHeld = 4 * kMiB;
  const std::uint64_t end = offset + into.size();
  if (offset < held_at_ || end > held_at_ + held_.size()) {
    const auto after = std::ranges::upper_bound(ranges_, offset, {}, [](const Known& k) { return k.range.offset; });
    if (after == ranges_.begin() || end > std::prev(after)->range.end()) return file_.read(offset, into);
    const Known& known = *std::prev(after);
    const std::uint64_t ahead = std::min(known.range.end() - offset, kMaxHeld);
    if (ahead <= into.size()) return known.source->read(offset, into);
    held_ = known.source->read({offset, ahead});
    held_at_ = offset;
  }
  std::copy_n(held_.data() + (offset - held_at_), into.size(), into.data());
}

}  // namespace ommat
