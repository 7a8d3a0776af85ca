#include "media/orientation.h"

#include "media/tiff_directory.h"

namespace ommat {

Orientation exif_orientation(ByteView exif) {
  constexpr std::string_view kPrefix{"Exif\0\0", 6};
  constexpr std::uint32_t kOrientationTag = 0x112;
  while (as_text(exif).starts_with(kPrefix)) exif = exif.subspan(kPrefix.size());
  const std::optional<TiffDirectory> tags = TiffDirectory::first_of(exif);
  return orientation_from_tag(tags ? tags->number(kOrientationTag).value_or(1) : 1);
}

}  // namespace ommat
