#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <span>
#include <string>

#include "base/bytes.h"

namespace ommat {

struct ByteRange {
  std::uint64_t offset = 0;
  std::uint64_t size = 0;

  [[nodiscard]] std::uint64_t end() const { return offset + size; }
  // Safe from overflow, so it takes the numbers of a damaged file.
  [[nodiscard]] bool lies_within(std::uint64_t total) const { return offset <= total && size <= total - offset; }
  bool operator==(const ByteRange&) const = default;
};

// A file that is read in parts, wherever it lies. Any number of threads may read it at once.
class ByteSource {
 public:
  virtual ~ByteSource() = default;

  [[nodiscard]] virtual std::uint64_t size() const = 0;

  // Fills all of `into`, or throws.
  virtual void read(std::uint64_t offset, std::span<std::uint8_t> into) const = 0;

  [[nodiscard]] Bytes read(ByteRange range) const {
    Bytes bytes(range.size);
    read(range.offset, bytes);
    return bytes;
  }

  // Fewer bytes if the file ends first. `offset` is not past its end.
  [[nodiscard]] Bytes read_up_to(std::uint64_t offset, std::uint64_t count) const {
    return read({offset, std::min(count, size() - offset)});
  }

  [[nodiscard]] Bytes read_all() const { return read({0, size()}); }

  // Sources with the same id have the same bytes. One that would have to be read to tell has an id of its own.
  [[nodiscard]] virtual std::string content_id() const { return std::to_string(serial_); }

  // False where reading a little here and there costs a request, or unpacking all that comes before.
  [[nodiscard]] virtual bool has_quick_seeks() const { return true; }

 private:
  static std::uint64_t next_serial();

  std::uint64_t serial_ = next_serial();
};

using SharedSource = std::shared_ptr<const ByteSource>;

SharedSource source_of(std::shared_ptr<const Bytes> bytes);

}  // namespace ommat
