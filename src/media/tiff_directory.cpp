#include "media/tiff_directory.h"

#include <algorithm>

namespace ommat {

std::optional<TiffDirectory> TiffDirectory::first_of(ByteView file) {
  constexpr std::uint64_t kBigTiff = 43;
  const bool is_big_endian = as_text(file).starts_with("MM");
  if (file.size() < 8 || (!is_big_endian && !as_text(file).starts_with("II"))) return std::nullopt;
  TiffDirectory header(file, is_big_endian);
  if (header.read(file.subspan(2, 2)) == kBigTiff) header.offset_bytes_ = 8;
  if (file.size() < 2 * header.offset_bytes_) return std::nullopt;
  return header.at(header.read(file.subspan(header.offset_bytes_, header.offset_bytes_)));
}

std::optional<TiffDirectory> TiffDirectory::at(std::uint64_t offset) const {
  constexpr std::uint64_t kMaxEntries = 4096;  // as in libtiff
  const std::size_t count_bytes = offset_bytes_ == 8 ? 8 : 2;
  if (offset > file_.size() - count_bytes) return std::nullopt;
  TiffDirectory other = *this;
  other.offset_ = offset;
  other.entries_ = std::min(read(file_.subspan(offset, count_bytes)), kMaxEntries);
  other.rest_ = file_.subspan(offset + count_bytes);
  return other;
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
  std::uint64_t value = 0;
  for (std::size_t i = 0; i < bytes.size(); ++i) value = value << 8 | bytes[is_big_endian_ ? i : bytes.size() - 1 - i];
  return value;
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
