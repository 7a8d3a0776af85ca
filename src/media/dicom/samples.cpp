#include "media/dicom/samples.h"

#include <dcmtk/dcmdata/dcdeftag.h>
#include <dcmtk/dcmdata/dcitem.h>
#include <dcmtk/dcmdata/dcpixel.h>
#include <dcmtk/dcmdata/dcpixseq.h>
#include <dcmtk/dcmdata/dcpxitem.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cfloat>
#include <cmath>
#include <cstring>

#include "base/byte_order.h"
#include "media/zero_fill.h"

namespace ommat {
namespace {

struct JpegFrameHeader {
  Size size;
  std::size_t precision = 0;
  std::size_t channels = 0;
  bool has_jfif = false;
  bool names_rgb = false;
};

// Of JPEG or JPEG-LS. It stays empty if there is none.
JpegFrameHeader jpeg_frame_header(ByteView rest) {
  JpegFrameHeader header;
  for (rest = rest.subspan(std::min<std::size_t>(2, rest.size())); rest.size() >= 4 && rest[0] == 0xFF;) {
    const std::uint8_t marker = rest[1];
    const std::size_t length = marker == 0xFF ? 1 : 2 + big_endian(rest.subspan(2, 2));
    if (length > rest.size()) break;
    const ByteView segment = rest.first(length);
    rest = rest.subspan(length);
    if (marker == 0xE0 && length > 8) header.has_jfif |= as_text(segment.subspan(4, 4)) == "JFIF";
    const bool starts_frame = marker == 0xF7 || ((marker & 0xF0) == 0xC0 && marker != 0xC4 && marker != 0xCC);
    if (!starts_frame || length < 10) continue;
    header.precision = segment[4];
    header.size = {static_cast<int>(big_endian(segment.subspan(7, 2))),
                   static_cast<int>(big_endian(segment.subspan(5, 2)))};
    header.channels = segment[9];
    header.names_rgb = length >= 19 && segment[10] == 'R' && segment[13] == 'G' && segment[16] == 'B';
    break;
  }
  return header;
}

void widen_samples(ByteView bytes, std::size_t sample_bytes, std::vector<std::uint32_t>& words) {
  for (std::size_t i = 0; i < words.size(); ++i)
    words[i] = little_endian(bytes.subspan(i * sample_bytes, sample_bytes));
}

bool starts_codestream(DcmElement& fragment) {
  std::array<std::uint8_t, 4> start{};
  if (fragment.getLengthField() < start.size() || fragment.getPartialValue(start.data(), 0, start.size()).bad())
    return false;
  const std::uint32_t mark = big_endian(start);
  return mark >> 8 == 0xFFD8FF || mark == 0xFF4FFF51;
}

}  // namespace

float narrowed(double value) {
  return static_cast<float>(std::isfinite(value) ? std::clamp<double>(value, -FLT_MAX, FLT_MAX) : value);
}

DicomFrames::DicomFrames(const DicomFile& dicom) : dicom_(dicom), header_(dicom.header()) {
  DcmItem& tags = dicom.tags();
  tags.findAndGetElement(header_.bits_allocated == 64 ? DCM_DoubleFloatPixelData : DCM_FloatPixelData, floats_);
  if (floats_ != nullptr) {
    if (header_.bits_allocated < 32 || !header_.is_grey()) {
      dicom.file().refuse_damaged("its floating-point pixels are not as it describes them");
    }
    return;
  }
  if (header_.bits_allocated == 64) dicom.file().refuse_unsupported("64-bit integers");
  DcmElement* element = nullptr;
  tags.findAndGetElement(DCM_PixelData, element);
  data_ = dynamic_cast<DcmPixelData*>(element);
  if (data_ == nullptr) dicom.file().refuse_damaged("it has no pixel data");

  E_TransferSyntax syntax = EXS_Unknown;
  const DcmRepresentationParameter* parameter = nullptr;
  data_->getOriginalRepresentationKey(syntax, parameter);
  data_->getEncapsulatedRepresentation(syntax, parameter, fragments_);
  if ((fragments_ != nullptr) != header_.is_encapsulated()) {
    dicom.file().refuse_damaged("its pixels are not coded as it says");
  }
  if (fragments_ == nullptr) return;
  tags.putAndInsertUint16(DCM_PlanarConfiguration, 0);  // which the RLE codec obeys
  find_frames();
}

// The table of offsets is often empty, so frames are recognised by their first bytes.
void DicomFrames::find_frames() {
  const auto count = static_cast<std::uint32_t>(fragments_->card());
  const auto frames = static_cast<std::size_t>(header_.frames);
  DcmObject* fragment = fragments_->nextInContainer(nullptr);
  for (std::uint32_t i = 1; i < count; ++i) {
    fragment = fragments_->nextInContainer(fragment);
    if (i == 1 || count == frames + 1 || (frames > 1 && starts_codestream(dynamic_cast<DcmElement&>(*fragment)))) {
      starts_.push_back(i);
    }
  }
  if (starts_.size() < frames) dicom_.file().refuse_damaged("it has fewer frames than it declares");
  starts_.push_back(count);
}

Bytes DicomFrames::coded(int frame) const {
  Bytes bytes;
  const auto index = static_cast<std::size_t>(frame);
  DcmPixelItem* first = nullptr;
  fragments_->getItem(first, starts_[index]);
  DcmObject* fragment = first;
  for (std::uint32_t i = starts_[index]; i < starts_[index + 1];
       ++i, fragment = fragments_->nextInContainer(fragment)) {
    const Uint32 length = fragment->getLengthField();
    dicom_.file().require(bytes.size(), length);
    bytes.resize(bytes.size() + length);
    if (length != 0 &&
        dynamic_cast<DcmElement&>(*fragment).getPartialValue(&bytes[bytes.size() - length], 0, length).bad()) {
      dicom_.file().refuse_truncated();
    }
  }
  // JPEG, JPEG-LS and JPEG 2000 all end with the same marker, after which a frame may be padded.
  constexpr std::size_t kZerosAtEnd = 8;
  const std::size_t zeros = trailing_zeros(bytes);
  if (zeros >= kZerosAtEnd && !as_text(bytes).substr(0, bytes.size() - zeros).ends_with("\xFF\xD9")) {
    dicom_.file().refuse_zero_filled();
  }
  return bytes;
}

DicomSamples DicomFrames::read(int frame) const {
  DicomSamples samples{{}, header_.bits_stored, header_.is_signed, header_.colour};
  if (floats_ != nullptr) {
    unpack_floats(frame, samples);
  } else if (fragments_ == nullptr) {
    unpack(frame, samples);
  } else if (header_.coding == DicomCoding::jpeg_2000) {
    decode_jpeg_2000(coded(frame), dicom_, samples);
  } else {
    decompress(frame, samples);
  }
  return samples;
}

// The bytes that hold a frame, in little-endian order.
Bytes DicomFrames::stored_bits(DcmElement& element, int frame, std::uint64_t frame_bits) const {
  if (divide_up(frame_bits * static_cast<unsigned>(header_.frames), 8) > element.getLengthField()) {
    dicom_.file().refuse_damaged("it has fewer pixels than it declares");
  }
  const std::uint64_t first_bit = frame_bits * static_cast<unsigned>(frame);
  Bytes bytes(divide_up(first_bit % 8 + frame_bits, 8));
  if (element
          .getPartialValue(bytes.data(), static_cast<Uint32>(first_bit / 8), static_cast<Uint32>(bytes.size()), nullptr,
                           EBO_LittleEndian)
          .bad()) {
    dicom_.file().refuse_truncated();
  }
  return bytes;
}

void DicomFrames::unpack_floats(int frame, DicomSamples& samples) const {
  const Bytes bytes = stored_bits(*floats_, frame, header_.pixels() * header_.bits_allocated);
  samples.is_floating = true;
  samples.words.resize(header_.pixels());
  if (header_.bits_allocated == 32) return widen_samples(bytes, sizeof(float), samples.words);
  for (std::size_t i = 0; i < samples.words.size(); ++i) {
    double wide = 0;
    std::memcpy(&wide, &bytes[i * sizeof wide], sizeof wide);
    samples.words[i] = std::bit_cast<std::uint32_t>(narrowed(wide));
  }
}

void DicomFrames::unpack(int frame, DicomSamples& samples) const {
  const std::size_t pixels = header_.pixels();
  const bool is_422 = header_.colour == DicomColour::ybr_422;
  if (is_422 && pixels % 2 != 0) dicom_.file().refuse_damaged("its pixels come in pairs, but their number is odd");
  const std::size_t count = pixels * (is_422 ? 2 : header_.channels);
  const std::uint64_t frame_bits = count * header_.bits_allocated;
  const std::uint64_t first_bit = frame_bits * static_cast<unsigned>(frame);
  const Bytes bytes = stored_bits(*data_, frame, frame_bits);

  // Where a pixel's channel is among the stored samples. Two pixels of 4:2:2 are Y, Y, Cb, Cr.
  const auto place = [&](std::size_t pixel, std::size_t channel) {
    if (is_422) return pixel / 2 * 4 + (channel == 0 ? pixel % 2 : channel + 1);
    return header_.is_planar ? channel * pixels + pixel : pixel * header_.channels + channel;
  };
  const std::size_t sample_bytes = header_.bits_allocated / 8;
  const auto sample = [&](std::size_t i) -> std::uint32_t {
    if (sample_bytes == 0) return bytes[(first_bit % 8 + i) / 8] >> ((first_bit + i) % 8) & 1U;
    const std::uint32_t word = little_endian(ByteView(bytes).subspan(i * sample_bytes, sample_bytes));
    return sample_bytes == 4 && header_.is_big_endian ? std::rotl(word, 16) : word;  // DCMTK swapped each half
  };
  samples.words.reserve(pixels * header_.channels);
  for (std::size_t pixel = 0; pixel < pixels; ++pixel) {
    for (std::size_t channel = 0; channel < header_.channels; ++channel)
      samples.words.push_back(sample(place(pixel, channel)));
  }
  if (is_422) samples.colour = DicomColour::ybr;
}

void DicomFrames::decompress(int frame, DicomSamples& samples) const {
  const PictureFile& file = dicom_.file();
  std::size_t sample_bytes = header_.bits_allocated / 8;
  const std::size_t count = header_.pixels() * header_.channels;
  if (header_.coding != DicomCoding::rle) {
    const JpegFrameHeader jpeg = jpeg_frame_header(coded(frame));
    if (jpeg.size != header_.size || jpeg.channels != header_.channels || jpeg.precision > header_.bits_allocated) {
      file.refuse_damaged("a frame is not of the size that the file declares");
    }
    if (header_.coding == DicomCoding::jpeg) {
      sample_bytes = divide_up(jpeg.precision, 8);
      // As in pydicom, the colour space that the JPEG stream declares wins.
      if (jpeg.has_jfif && samples.colour == DicomColour::rgb) samples.colour = DicomColour::ybr;
      if (jpeg.names_rgb) samples.colour = DicomColour::rgb;
    }
  }
  Bytes bytes(round_up(count * header_.bits_allocated / 8, 2));
  Uint32 fragment = starts_[static_cast<std::size_t>(frame)];
  OFString colours;
  if (data_
          ->getUncompressedFrame(&dicom_.tags(), static_cast<Uint32>(frame), fragment, bytes.data(),
                                 static_cast<Uint32>(bytes.size()), colours)
          .bad()) {
    file.refuse_damaged("a frame cannot be decompressed");
  }
  // DCMTK would otherwise come to hold a copy of every fragment.
  if (DcmPixelItem* used = nullptr; fragments_->getItem(used, starts_[static_cast<std::size_t>(frame)]).good())
    used->compact();
  samples.words.resize(count);
  widen_samples(bytes, sample_bytes, samples.words);
}

}  // namespace ommat
