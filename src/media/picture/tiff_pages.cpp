#include "media/picture/tiff_pages.h"

#include <tiff.h>

#include <algorithm>
#include <set>

#include "base/error.h"
#include "base/units.h"
#include "media/tiff_directory.h"

namespace ommat {
namespace {

[[noreturn]] void refuse_raw(const PictureFile& file) {
  throw bad_input("{}: this is a camera's raw file, which has to be developed first; export it as a JPEG or a TIFF",
                  file.name);
}

bool has_raw_marks(ByteView header, const TiffDirectory& first) {
  constexpr std::uint32_t kLinearRaw = 34'892;
  const std::string_view after_header = as_text(header).substr(8, 4);
  const bool is_canon_or_phase_one = after_header.starts_with("CR\2") || after_header == "IIII";
  const std::uint32_t photometric = first.number(TIFFTAG_PHOTOMETRIC).value_or(0);
  return (is_canon_or_phase_one && TiffDirectory::first_offset(header) != 8U) || first.has(TIFFTAG_DNGVERSION) ||
         photometric == PHOTOMETRIC_CFA || photometric == kLinearRaw;
}

bool is_page(const TiffDirectory& directory) {
  return directory.has(TIFFTAG_IMAGEWIDTH) &&
         (directory.number(TIFFTAG_SUBFILETYPE).value_or(0) & (FILETYPE_REDUCEDIMAGE | FILETYPE_MASK)) == 0;
}

Bytes bytes_up_to(const PictureFile& file, std::uint64_t offset, std::uint64_t most) {
  Bytes part(std::min(most, file.size() - std::min(offset, file.size())));
  if (!part.empty()) file.read(offset, part);
  return part;
}

// It points into `buffer`.
TiffDirectory whole_directory(const PictureFile& file, ByteView header, std::uint64_t offset, Bytes& buffer) {
  for (const std::uint64_t most : {kKiB, 96 * kKiB}) {  // the usual size, and the greatest
    buffer = bytes_up_to(file, offset, most);
    const std::optional<TiffDirectory> directory = TiffDirectory::in(header, buffer);
    if (directory && directory->next_offset()) return *directory;
  }
  file.refuse_truncated();
}

}  // namespace

std::vector<std::uint64_t> tiff_pages(const PictureFile& file) {
  if (file.directory != 0) return {file.directory};
  const Bytes header = bytes_up_to(file, 0, 16);
  const std::optional<std::uint64_t> start = TiffDirectory::first_offset(header);
  if (!start) file.refuse_truncated();
  Bytes buffer;
  const TiffDirectory first = whole_directory(file, header, *start, buffer);
  // Nikon, Sony, Samsung and others put a preview first, and the sensor's data in a directory below it.
  if (has_raw_marks(header, first) || (first.has(TIFFTAG_SUBIFD) && !is_page(first))) refuse_raw(file);

  std::vector<std::uint64_t> pages;
  std::set<std::uint64_t> seen;
  for (std::uint64_t offset = *start; offset != 0 && seen.insert(offset).second;) {
    if (seen.size() > kMaxTiffDirectories) file.refuse_unsupported(fmt::format("over {} pages", kMaxTiffDirectories));
    const TiffDirectory directory = whole_directory(file, header, offset, buffer);
    if (!directory.has(TIFFTAG_IMAGEWIDTH)) file.refuse_damaged("the tags of a page are missing");
    if (is_page(directory)) pages.push_back(offset);
    offset = directory.next_offset().value_or(0);
  }
  if (pages.empty()) pages.push_back(*start);
  return pages;
}

}  // namespace ommat
