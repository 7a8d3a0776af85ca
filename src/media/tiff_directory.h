#pragma once

#include <cstdint>
#include <optional>

#include "base/bytes.h"

namespace ommat {

// One list of tags in a TIFF, a BigTIFF or an EXIF block. Unlike libtiff, this also reads one that describes no
// picture, and reads nothing of it but what is asked for.
class TiffDirectory {
 public:
  // Nothing, if it does not start within the bytes. One that is cut short has the entries that are there.
  static std::optional<TiffDirectory> first_of(ByteView file);
  // The same for a file that is not in memory: its first 16 bytes, and some from the directory's start on.
  static std::optional<TiffDirectory> in(ByteView header, ByteView part);
  static std::optional<std::uint64_t> first_offset(ByteView header);

  // 0 after the last, and nothing if this one is cut short.
  [[nodiscard]] std::optional<std::uint64_t> next_offset() const;

  [[nodiscard]] bool has(std::uint32_t tag) const { return !entry(tag).empty(); }
  // The value of a tag that is one SHORT or LONG.
  [[nodiscard]] std::optional<std::uint32_t> number(std::uint32_t tag) const;

 private:
  explicit TiffDirectory(ByteView header);

  [[nodiscard]] std::uint64_t read(ByteView bytes) const;
  [[nodiscard]] ByteView entry(std::uint32_t tag) const;
  [[nodiscard]] std::size_t entry_bytes() const { return 4 + 2 * offset_bytes_; }

  bool is_big_endian_;
  std::size_t offset_bytes_ = 4;
  std::size_t entries_ = 0;
  ByteView rest_;  // from the first entry on
};

}  // namespace ommat
