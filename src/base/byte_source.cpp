#include "base/byte_source.h"

#include <algorithm>
#include <atomic>
#include <utility>

#include "base/byte_reading.h"
#include "base/error.h"
#include "base/hash.h"
#include "base/units.h"

namespace ommat {
namespace {

class MemorySource final : public ByteSource {
 public:
  MemorySource(ByteView bytes, std::shared_ptr<const Bytes> owner) : bytes_(bytes), owner_(std::move(owner)) {}

  [[nodiscard]] std::uint64_t size() const override { return bytes_.size(); }

  void read(std::uint64_t offset, std::span<std::uint8_t> into) const override {
    if (!ByteRange{offset, into.size()}.lies_within(size())) {
      throw bad_input("the file ends after {} bytes, before the part that it points to; it may be cut short", size());
    }
    std::copy_n(bytes_.data() + offset, into.size(), into.data());
  }

  [[nodiscard]] std::string content_id() const override { return Hasher().add(bytes_).hex(); }

 private:
  ByteView bytes_;
  std::shared_ptr<const Bytes> owner_;
};

}  // namespace

std::uint64_t ByteSource::next_serial() {
  static std::atomic<std::uint64_t> next = 0;
  return next++;
}

SharedSource source_of(std::shared_ptr<const Bytes> bytes) {
  const ByteView view = *bytes;
  return std::make_shared<MemorySource>(view, std::move(bytes));
}

SharedSource borrowed_source(ByteView bytes) { return std::make_shared<MemorySource>(bytes, nullptr); }

Bytes head_of(const ByteSource& source, std::uint64_t count) { return source.read_up_to(0, count); }

std::vector<ByteRange> join_ranges(std::vector<ByteRange> ranges, std::uint64_t gap) {
  std::ranges::sort(ranges, {}, &ByteRange::offset);
  std::vector<ByteRange> joined;
  for (const ByteRange& range : ranges) {
    if (joined.empty() || range.offset > joined.back().end() + gap) joined.push_back(range);
    joined.back().size = std::max(joined.back().end(), range.end()) - joined.back().offset;
  }
  return joined;
}

void for_each_line(const ByteSource& file, std::uint64_t max_bytes, const std::stop_token& stop,
                   const std::function<bool(std::string_view, std::uint64_t)>& visit) {
  std::string line;
  std::uint64_t start = 0;
  for (std::uint64_t offset = 0; offset < file.size();) {
    if (stop.stop_requested()) throw cancelled();
    const Bytes block = file.read_up_to(offset, 4 * kMiB);
    for (std::string_view rest = as_text(block); !rest.empty();) {
      const std::string_view piece = rest.substr(0, std::min(rest.find('\n'), rest.size() - 1) + 1);
      line += piece.substr(0, max_bytes + 1 - line.size());
      rest.remove_prefix(piece.size());
      offset += piece.size();
      if (!piece.ends_with('\n') && offset < file.size()) continue;
      if (!visit(line, std::exchange(start, offset))) return;
      line.clear();
    }
  }
}

}  // namespace ommat
