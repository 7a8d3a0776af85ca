#pragma once

#include <bit>
#include <cstdint>
#include <vector>

#include "media/dicom/file.h"

class DcmElement;
class DcmPixelData;
class DcmPixelSequence;

namespace ommat {

// One frame's samples, pixel after pixel.
struct DicomSamples {
  std::vector<std::uint32_t> words;
  std::size_t bits = 8;  // that are used, at the low end of each word
  bool is_signed = false;
  DicomColour colour = DicomColour::grey;
  bool is_floating = false;  // each word is a float, to which a double is narrowed

  [[nodiscard]] std::int64_t operator[](std::size_t i) const {
    const std::int64_t range = std::int64_t{1} << bits;
    const std::int64_t value = words[i] & (range - 1);
    return is_signed && value >= range / 2 ? value - range : value;
  }

  [[nodiscard]] double number(std::size_t i) const {
    return is_floating ? std::bit_cast<float>(words[i]) : static_cast<double>((*this)[i]);
  }
};

// Unpacks or decompresses the frames of a whole file, in any order.
class DicomFrames {
 public:
  explicit DicomFrames(const DicomFile& dicom);

  [[nodiscard]] DicomSamples read(int frame) const;

 private:
  void find_frames();
  [[nodiscard]] Bytes coded(int frame) const;
  void unpack(int frame, DicomSamples& samples) const;
  void unpack_floats(int frame, DicomSamples& samples) const;
  [[nodiscard]] Bytes stored_bits(DcmElement& element, int frame, std::uint64_t frame_bits) const;
  void decompress(int frame, DicomSamples& samples) const;

  const DicomFile& dicom_;
  const DicomHeader& header_;
  DcmElement* floats_ = nullptr;  // in place of `data_`
  DcmPixelData* data_ = nullptr;
  DcmPixelSequence* fragments_ = nullptr;  // null without compression
  std::vector<std::uint32_t> starts_;      // each frame's first fragment, and the end
};

// A double too large for a float becomes the largest.
float narrowed(double value);

// Fills in the samples from a codestream, which must agree with the header.
void decode_jpeg_2000(ByteView coded, const DicomFile& dicom, DicomSamples& samples);

}  // namespace ommat
