#include "media/dicom/lookup_table.h"

#include <dcmtk/dcmdata/dcdeftag.h>
#include <dcmtk/dcmdata/dcelem.h>
#include <dcmtk/dcmdata/dcitem.h>

#include <array>
#include <cmath>

namespace ommat {
namespace {

// Expands a segmented palette (PS3.3, C.7.9.2), whose units are bytes or words as its entries are.
class Segments {
 public:
  Segments(const PictureFile& file, std::span<const std::uint16_t> words, bool has_bytes)
      : file_(file), words_(words), units_in_word_(has_bytes ? 2 : 1) {}

  std::vector<std::uint16_t> expand(std::size_t count) {
    // A lone byte at the end is padding.
    for (std::size_t at = 0; entries_.size() < count && at + 1 < words_.size() * units_in_word_;) {
      at = expand_segment(at, /*is_copy=*/false);
    }
    if (entries_.size() < count) refuse();
    return std::move(entries_);
  }

 private:
  static constexpr std::size_t kDiscrete = 0;
  static constexpr std::size_t kLinear = 1;
  static constexpr std::size_t kIndirect = 2;
  static constexpr std::size_t kMaxEntries = 2 * 65'536;

  [[noreturn]] void refuse() const { file_.refuse_damaged("its segmented palette cannot be expanded"); }

  [[nodiscard]] std::uint16_t unit(std::size_t at) const {
    if (at / units_in_word_ >= words_.size()) refuse();
    return units_in_word_ == 1 ? words_[at] : words_[at / 2] >> (at % 2 * 8) & 0xFF;
  }

  // Returns where the next segment starts. Each adds an entry, so that the work is bounded by the table's length.
  std::size_t expand_segment(std::size_t at, bool is_copy) {
    const std::size_t kind = unit(at);
    const std::size_t length = unit(at + 1);
    if (length == 0 || entries_.size() > kMaxEntries) refuse();
    if (kind == kDiscrete) {
      for (std::size_t i = 0; i < length; ++i) entries_.push_back(unit(at + 2 + i));
      return at + 2 + length;
    }
    if (kind == kLinear && !entries_.empty()) {
      const double from = entries_.back();
      const double step = (unit(at + 2) - from) / static_cast<double>(length);
      for (std::size_t i = 1; i <= length; ++i)
        entries_.push_back(static_cast<std::uint16_t>(std::lrint(from + step * static_cast<double>(i))));
      return at + 3;
    }
    if (kind != kIndirect || is_copy) refuse();
    // `length` segments are copied from an offset in bytes, whose lowest unit comes first.
    const std::size_t offset_units = 2 * units_in_word_;
    std::size_t offset = 0;
    for (std::size_t i = offset_units; i > 0; --i) offset = offset << (16 / units_in_word_) | unit(at + 1 + i);
    for (std::size_t i = 0, from = offset * units_in_word_ / 2; i < length; ++i)
      from = expand_segment(from, /*is_copy=*/true);
    return at + 2 + offset_units;
  }

  const PictureFile& file_;
  std::span<const std::uint16_t> words_;
  std::size_t units_in_word_;
  std::vector<std::uint16_t> entries_;
};

}  // namespace

std::span<const std::uint16_t> dicom_words(DcmItem& tags, const DcmTagKey& tag) {
  DcmElement* element = nullptr;
  if (tags.findAndGetElement(tag, element).bad()) return {};
  Uint16* words = nullptr;
  if (Sint16* signed_words = nullptr;
      element->getUint16Array(words).bad() && element->getSint16Array(signed_words).good()) {
    words = reinterpret_cast<Uint16*>(signed_words);
  }
  return {words, words == nullptr ? 0 : element->getLength() / 2};
}

LookupTable::LookupTable(const DicomFile& dicom, DcmItem& tags, const DcmTagKey& descriptor,
                         std::span<const std::uint16_t> words) {
  const std::span<const std::uint16_t> shape = dicom_words(tags, descriptor);
  if (shape.size() != 3 || shape[2] < 1 || shape[2] > 16) dicom.file().refuse_damaged("a lookup table has no shape");
  const std::size_t count = shape[0] == 0 ? 65'536 : shape[0];
  DcmElement* element = nullptr;
  tags.findAndGetElement(descriptor, element);
  first_ = dicom.header().is_signed || element->ident() == EVR_SS ? static_cast<std::int16_t>(shape[1]) : int{shape[1]};
  bits_ = shape[2];
  if (words.size() >= count) {
    entries_.assign(words.begin(), words.begin() + static_cast<std::ptrdiff_t>(count));
    if (std::ranges::max(entries_) >> bits_ != 0) bits_ = 16;
  } else if (words.size() == divide_up(count, 2)) {  // two entries a word
    entries_.resize(count);
    for (std::size_t i = 0; i < count; ++i)
      entries_[i] = static_cast<std::uint16_t>(words[i / 2] >> (i % 2 * 8) & 0xFF);
    bits_ = 8;
  } else {
    dicom.file().refuse_damaged("a lookup table is too short");
  }
}

LookupTable palette_table(const DicomFile& dicom, std::size_t channel) {
  const std::array plain{DCM_RedPaletteColorLookupTableData, DCM_GreenPaletteColorLookupTableData,
                         DCM_BluePaletteColorLookupTableData};
  const std::array segmented{DCM_SegmentedRedPaletteColorLookupTableData, DCM_SegmentedGreenPaletteColorLookupTableData,
                             DCM_SegmentedBluePaletteColorLookupTableData};
  DcmItem& tags = dicom.tags();
  const DcmTagKey descriptor = DCM_RedPaletteColorLookupTableDescriptor;
  const std::span<const std::uint16_t> shape = dicom_words(tags, descriptor);
  if (tags.tagExistsWithValue(plain.at(channel)) || !tags.tagExists(segmented.at(channel)) || shape.size() != 3) {
    return {dicom, tags, descriptor, dicom_words(tags, plain.at(channel))};
  }
  Segments segments(dicom.file(), dicom_words(tags, segmented.at(channel)), /*has_bytes=*/shape[2] <= 8);
  return {dicom, tags, descriptor, segments.expand(shape[0] == 0 ? 65'536 : shape[0])};
}

}  // namespace ommat
