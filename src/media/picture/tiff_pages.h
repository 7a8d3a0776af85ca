#pragma once

#include <cstdint>
#include <vector>

#include "media/picture/codecs.h"

namespace ommat {

inline constexpr std::size_t kMaxTiffDirectories = 65'535;

// Where each page's directory starts; there is at least one. Thumbnails, the smaller levels of a pyramid and masks are
// no pages. A camera's raw file is refused, since all that a TIFF reader could show of it is its preview.
std::vector<std::uint64_t> tiff_pages(const PictureFile& file);

// As probe_picture() and decode_picture(), for one of those. They read nothing of the other pages.
PictureInfo probe_tiff_page(const ByteSource& file, std::uint64_t directory, std::string_view name);
Image decode_tiff_page(const ByteSource& file, std::uint64_t directory, std::string_view name);

}  // namespace ommat
