#include "media/tiff_directory.h"

#include <algorithm>

#include "base/byte_order.h"

namespace ommat {

TiffDirectory::TiffDirectory(ByteView header) : is_big_endian_(as_text(header).starts_with("MM")) {
  constexpr std::uint64_t kBigTiff = 43;
  if (read(header.subspan(2, 2)) == kBigTiff) offset_bytes_ = 8;
}

std::optional<std::uint64_t> TiffDirectory::first_offset(ByteView header) {
  if (header.size() < 8 || (!as_text(header).starts_with("MM") && !as_text(header).starts_with("II")))
    return std::nullopt;
  const TiffDirectory format(header);
  if (header.size() < 2 * format.offset_bytes_) return std::nullopt;
  return format.read(header.subspan(format.offset_bytes_, format.offset_bytes_));
}

std::optional<TiffDirectory> TiffDirectory::first_of(ByteView file) {
  const std::optional<std::uint64_t> offset = first_offset(file);
  return offset && *offset <= file.size() ? in(file, file.subspan(*offset)) : std::nullopt;
}

std::optional<TiffDirectory> TiffDirectory::in(ByteView header, ByteView part) {
  constexpr std::uint64_t kMaxEntries = 4096;  // as in libtiff
  TiffDirectory directory(header);
  const std::size_t count_bytes = directory.offset_bytes_ == 8 ? 8 : 2;
  if (part.size() < count_bytes) return std::nullopt;
  directory.entries_ = std::min(directory.read(part.first(count_bytes)), kMaxEntries);
  directory.rest_ = part.subspan(count_bytes);
  return directory;
}

std::optional<std::uint64_t> TiffDirectory::next_offset() const {
  if (entries_ * entry_bytes() + offset_bytes_ > rest_.size()) return std::nullopt;
  return read(rest_.subspan(entries_ * entry_bytes(), offset_bytes_));
}

std::optional<std::uint32_t> TiffDirectory::number(std::uint32_t tag) const {
  constexpr std::uint64_t kShort = 3;
  constexpr std::uint64_t kLong = 4;
  const ByteView found = entry(tag);
  if (found.empty() || read(found.subspan(4, offset_bytes_)) != 1) return std::nullopt;
  const std::uint64_t type = read(found.subspan(2, 2));
  if (type != kShort && type != kLong) return std::nullopt;
  return static_cast<std::uint32_t>(read(found.subspan(4 + offset_bytes_, type == kShort ? 2 : 4)));
}

std::uint64_t TiffDirectory::read(ByteView bytes) const {
  return is_big_endian_ ? big_endian<std::uint64_t>(bytes) : little_endian<std::uint64_t>(bytes);
}

ByteView TiffDirectory::entry(std::uint32_t tag) const {
  const std::size_t count = std::min(entries_, rest_.size() / entry_bytes());
  for (std::size_t i = 0; i < count; ++i) {
    const ByteView candidate = rest_.subspan(i * entry_bytes(), entry_bytes());
    if (read(candidate.first(2)) == tag) return candidate;
  }
  return {};
}

}  // namespace ommat
