#include "base/byte_source.h"

#include <algorithm>
#include <atomic>

#include "base/error.h"
#include "base/hash.h"

namespace ommat {
namespace {

class MemorySource final : public ByteSource {
 public:
  explicit MemorySource(std::shared_ptr<const Bytes> bytes) : bytes_(std::move(bytes)) {}

  [[nodiscard]] std::uint64_t size() const override { return bytes_->size(); }

  void read(std::uint64_t offset, std::span<std::uint8_t> into) const override {
    if (offset > size() || into.size() > size() - offset) {
      throw bad_input("the file ends after {} bytes, before the part that it points to; it may be cut short", size());
    }
    std::copy_n(bytes_->data() + offset, into.size(), into.data());
  }

  [[nodiscard]] std::string content_id() const override { return Hasher().add(*bytes_).hex(); }

 private:
  std::shared_ptr<const Bytes> bytes_;
};

}  // namespace

std::uint64_t ByteSource::next_serial() {
  static std::atomic<std::uint64_t> next = 0;
  return next++;
}

SharedSource source_of(std::shared_ptr<const Bytes> bytes) { return std::make_shared<MemorySource>(std::move(bytes)); }

}  // namespace ommat
