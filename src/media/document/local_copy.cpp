#include "media/document/local_copy.h"

#include <algorithm>
#include <mutex>
#include <unordered_map>
#include <utility>

#include "base/nameless_file.h"
#include "base/units.h"

namespace ommat {
namespace {

class LocalCopy final : public ByteSource {
 public:
  explicit LocalCopy(SharedSource file) : file_(std::move(file)) {}

  [[nodiscard]] std::uint64_t size() const override { return file_->size(); }
  [[nodiscard]] std::string content_id() const override { return file_->content_id(); }

  void read(std::uint64_t offset, std::span<std::uint8_t> into) const override {
    if (!ByteRange{offset, into.size()}.lies_within(size())) return file_->read(offset, into);  // which says so
    const std::scoped_lock lock(mutex_);
    while (!into.empty()) {
      const std::uint64_t within = offset % kBlockBytes;
      const std::size_t count = std::min<std::uint64_t>(into.size(), kBlockBytes - within);
      const std::uint64_t start = place_of(offset / kBlockBytes) + within;
      if (copy_->read_at(start, into.first(count)) != count) {
        throw failure("a temporary copy of a document was cut short; check the folder that TMPDIR names");
      }
      into = into.subspan(count);
      offset += count;
    }
  }

 private:
  static constexpr std::uint64_t kBlockBytes = 256 * kKiB;

  std::uint64_t place_of(std::uint64_t block) const {
    if (const auto found = places_.find(block); found != places_.end()) return found->second;
    if (!copy_) copy_ = open_nameless_file();
    const std::uint64_t end = copy_->size().value_or(0);
    copy_->write(file_->read_up_to(block * kBlockBytes, kBlockBytes));
    return places_[block] = end;
  }

  SharedSource file_;
  mutable std::mutex mutex_;
  mutable std::unique_ptr<Descriptor> copy_;                         // has the blocks in the order of their first use
  mutable std::unordered_map<std::uint64_t, std::uint64_t> places_;  // in that, by block
};

}  // namespace

SharedSource with_local_copy(SharedSource file) { return std::make_shared<LocalCopy>(std::move(file)); }

}  // namespace ommat
