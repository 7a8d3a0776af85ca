#include "media/orientation.h"

#include "media/byte_order.h"

namespace ommat {

Orientation exif_orientation(ByteView exif) {
  constexpr std::string_view kPrefix{"Exif\0\0", 6};
  constexpr std::size_t kEntryBytes = 12;
  constexpr std::uint32_t kOrientationTag = 0x112;
  constexpr std::uint32_t kShort = 3;
  constexpr std::uint32_t kLong = 4;

  while (as_text(exif).starts_with(kPrefix)) exif = exif.subspan(kPrefix.size());
  const bool big = as_text(exif).starts_with("MM");
  if (exif.size() < 8 || (!big && !as_text(exif).starts_with("II"))) return Orientation::upright;
  const auto number = [&](std::size_t offset, std::size_t bytes) {
    return (big ? big_endian : little_endian)(exif.subspan(offset, bytes));
  };

  const std::size_t directory = number(4, 4);
  if (directory + 2 > exif.size()) return Orientation::upright;
  const std::size_t end = directory + 2 + number(directory, 2) * kEntryBytes;
  for (std::size_t entry = directory + 2; entry < end && entry + kEntryBytes <= exif.size(); entry += kEntryBytes) {
    if (number(entry, 2) != kOrientationTag || number(entry + 4, 4) != 1) continue;
    const std::uint32_t type = number(entry + 2, 2);
    if (type == kShort || type == kLong) return orientation_from_tag(number(entry + 8, type == kShort ? 2 : 4));
  }
  return Orientation::upright;
}

}  // namespace ommat
