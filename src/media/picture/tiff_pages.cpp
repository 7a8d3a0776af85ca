#include "media/picture/tiff_pages.h"

#include <tiff.h>

#include <set>

#include "base/error.h"
#include "media/tiff_directory.h"

namespace ommat {
namespace {

[[noreturn]] void refuse_raw(const PictureFile& file) {
  throw bad_input("{}: this is a camera's raw file, which has to be developed first; export it as a JPEG or a TIFF",
                  file.name);
}

bool has_raw_marks(ByteView file, const TiffDirectory& first) {
  constexpr std::uint32_t kLinearRaw = 34'892;
  const std::string_view after_header = as_text(file).substr(8, 4);
  const bool is_canon_or_phase_one = after_header.starts_with("CR\2") || after_header == "IIII";
  const std::uint32_t photometric = first.number(TIFFTAG_PHOTOMETRIC).value_or(0);
  return (is_canon_or_phase_one && first.offset() != 8) || first.has(TIFFTAG_DNGVERSION) ||
         photometric == PHOTOMETRIC_CFA || photometric == kLinearRaw;
}

bool is_page(const TiffDirectory& directory) {
  return directory.has(TIFFTAG_IMAGEWIDTH) &&
         (directory.number(TIFFTAG_SUBFILETYPE).value_or(0) & (FILETYPE_REDUCEDIMAGE | FILETYPE_MASK)) == 0;
}

}  // namespace

std::vector<std::uint64_t> tiff_pages(const PictureFile& file) {
  const std::optional<TiffDirectory> first = TiffDirectory::first_of(file.bytes);
  if (!first) file.refuse_truncated();
  // Nikon, Sony, Samsung and others put a preview first, and the sensor's data in a directory below it.
  if (has_raw_marks(file.bytes, *first) || (first->has(TIFFTAG_SUBIFD) && !is_page(*first))) refuse_raw(file);

  std::vector<std::uint64_t> pages;
  std::set<std::uint64_t> seen;
  for (std::uint64_t offset = first->offset(); offset != 0 && seen.insert(offset).second;) {
    if (seen.size() > kMaxTiffDirectories) file.refuse_unsupported(fmt::format("over {} pages", kMaxTiffDirectories));
    const std::optional<TiffDirectory> directory = first->at(offset);
    if (!directory || !directory->next_offset()) file.refuse_truncated();
    if (!directory->has(TIFFTAG_IMAGEWIDTH)) file.refuse_damaged("the tags of a page are missing");
    if (is_page(*directory)) pages.push_back(offset);
    offset = *directory->next_offset();
  }
  if (pages.empty()) pages.push_back(first->offset());
  return pages;
}

}  // namespace ommat
