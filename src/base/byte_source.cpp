#include "base/byte_source.h"

#include <algorithm>

#include "base/error.h"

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

 private:
  std::shared_ptr<const Bytes> bytes_;
};

}  // namespace

SharedSource source_of(std::shared_ptr<const Bytes> bytes) { return std::make_shared<MemorySource>(std::move(bytes)); }

}  // namespace ommat
