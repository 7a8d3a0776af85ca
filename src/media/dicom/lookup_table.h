#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

#include "media/dicom/file.h"

class DcmTagKey;

namespace ommat {

// The words of a value, whether it is typed as signed, unsigned or other.
std::span<const std::uint16_t> dicom_words(DcmItem& tags, const DcmTagKey& tag);

// A modality LUT, a VOI LUT, or one colour of a palette.
class LookupTable {
 public:
  LookupTable(const DicomFile& dicom, DcmItem& tags, const DcmTagKey& descriptor, std::span<const std::uint16_t> words);

  [[nodiscard]] std::uint16_t operator()(double value) const {
    const double index = std::min(value - first_, static_cast<double>(entries_.size() - 1));
    return entries_[index > 0 ? static_cast<std::size_t>(index) : 0];
  }
  [[nodiscard]] int bits() const { return bits_; }

 private:
  std::vector<std::uint16_t> entries_;
  int first_ = 0;
  int bits_ = 16;
};

// Red, green or blue, from a plain or a segmented palette.
LookupTable palette_table(const DicomFile& dicom, std::size_t channel);

}  // namespace ommat
