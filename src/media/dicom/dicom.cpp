// From DICOM's stored numbers to what a viewer shows.

#include <dcmtk/dcmdata/dcdeftag.h>
#include <dcmtk/dcmdata/dcelem.h>
#include <dcmtk/dcmdata/dcitem.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "base/notice.h"
#include "media/dicom/lookup_table.h"
#include "media/dicom/samples.h"
#include "media/picture/codecs.h"

namespace ommat {
namespace {

std::uint8_t nearest_byte(double level) {
  return level > 0 ? static_cast<std::uint8_t>(std::min(level + 0.5, 255.0)) : 0;
}

std::optional<double> decimal_tag(DcmItem& tags, const DcmTagKey& tag) {
  Float64 value = 0;
  return tags.findAndGetFloat64(tag, value).good() && std::isfinite(value) ? std::optional(value) : std::nullopt;
}

DcmItem* sequence_item(DcmItem* tags, const DcmTagKey& sequence, int index = 0) {
  DcmItem* item = nullptr;
  if (tags != nullptr) tags->findAndGetSequenceItem(sequence, item, index);
  return item;
}

// An enhanced file keeps a group of tags with each frame, or once for all.
DcmItem& holder_of(const DicomFile& dicom, int frame, const DcmTagKey& macro) {
  DcmItem* own = sequence_item(sequence_item(&dicom.tags(), DCM_PerFrameFunctionalGroupsSequence, frame), macro);
  DcmItem* shared = sequence_item(sequence_item(&dicom.tags(), DCM_SharedFunctionalGroupsSequence), macro);
  return own != nullptr ? *own : shared != nullptr ? *shared : dicom.tags();
}

// Each of these tags gives a pixel's height, and then its width.
double pixel_aspect_of(const DicomFile& dicom) {
  for (const DcmTagKey& tag : {DCM_PixelSpacing, DCM_ImagerPixelSpacing, DCM_NominalScannedPixelSpacing}) {
    DcmItem& tags = tag == DCM_PixelSpacing ? holder_of(dicom, 0, DCM_PixelMeasuresSequence) : dicom.tags();
    Float64 high = 0;
    Float64 wide = 0;
    if (tags.findAndGetFloat64(tag, high, 0).good() && tags.findAndGetFloat64(tag, wide, 1).good() && high > 0 &&
        wide > 0) {
      return wide / high;
    }
  }
  Sint32 high = 0;
  Sint32 wide = 0;
  dicom.tags().findAndGetSint32(DCM_PixelAspectRatio, high, 0);
  dicom.tags().findAndGetSint32(DCM_PixelAspectRatio, wide, 1);
  return high > 0 && wide > 0 ? static_cast<double>(wide) / high : 1;
}

// A whole slide's is with its optical path.
void read_dicom_profile(const DicomFile& dicom, PictureHeader& header) {
  DcmItem* path = sequence_item(&dicom.tags(), DCM_OpticalPathSequence);
  DcmElement* element = nullptr;
  if ((path != nullptr ? *path : dicom.tags()).findAndGetElement(DCM_ICCProfile, element).bad()) return;
  Uint8* profile = nullptr;
  header.colour.has_unreadable_profile =
      element->getLengthField() > kMaxProfileBytes || element->getUint8Array(profile).bad();
  if (profile != nullptr) header.set_profile({profile, element->getLengthField()});
}

// The stored values that only fill a frame out to a rectangle, and are no part of the picture.
class Padding {
 public:
  explicit Padding(const DicomFile& dicom) {
    const auto value_of = [&](const DcmTagKey& integer, const DcmTagKey& single,
                              const DcmTagKey& wide) -> std::optional<double> {
      if (const std::span<const std::uint16_t> words = dicom_words(dicom.tags(), integer); !words.empty()) {
        return dicom.header().is_signed ? static_cast<std::int16_t>(words[0]) : int{words[0]};
      }
      if (Float32 value = 0; dicom.tags().findAndGetFloat32(single, value).good()) return value;
      const std::optional<double> value = decimal_tag(dicom.tags(), wide);
      return value ? std::optional<double>(narrowed(*value)) : std::nullopt;
    };
    const auto first = value_of(DCM_PixelPaddingValue, DCM_FloatPixelPaddingValue, DCM_DoubleFloatPixelPaddingValue);
    if (!first) return;
    const double last =
        value_of(DCM_PixelPaddingRangeLimit, DCM_FloatPixelPaddingRangeLimit, DCM_DoubleFloatPixelPaddingRangeLimit)
            .value_or(*first);
    low_ = std::min(*first, last);
    high_ = std::max(*first, last);
    if (dicom.header().bits_allocated == 16 && std::abs(*first) <= 65'535)
      word_ = static_cast<std::uint16_t>(static_cast<int>(*first));
  }

  // Scanners also pad with a word that has more bits than the file says that it stores.
  [[nodiscard]] bool covers(const DicomSamples& samples, std::size_t i) const {
    const double value = samples.number(i);
    return !std::isfinite(value) || (value >= low_ && value <= high_) || samples.words[i] == word_;
  }

 private:
  double low_ = 1;
  double high_ = 0;
  std::optional<std::uint32_t> word_;
};

struct ValueRange {
  double low = std::numeric_limits<double>::infinity();
  double high = -std::numeric_limits<double>::infinity();
};

// The modality LUT, from stored values to the modality's units, and then the VOI LUT or window, to a brightness.
class GreyScale {
 public:
  GreyScale(const DicomFile& dicom, int frame) {
    const auto table_in = [&](DcmItem& tags, const DcmTagKey& sequence) -> std::optional<LookupTable> {
      DcmItem* item = sequence_item(&tags, sequence);
      if (item == nullptr || !item->tagExistsWithValue(DCM_LUTData)) return std::nullopt;
      return LookupTable(dicom, *item, DCM_LUTDescriptor, dicom_words(*item, DCM_LUTData));
    };
    DcmItem& modality = holder_of(dicom, frame, DCM_PixelValueTransformationSequence);
    modality_table_ = table_in(modality, DCM_ModalityLUTSequence);
    slope_ = decimal_tag(modality, DCM_RescaleSlope).value_or(1);
    intercept_ = decimal_tag(modality, DCM_RescaleIntercept).value_or(0);

    DcmItem& voi = holder_of(dicom, frame, DCM_FrameVOILUTSequence);
    voi_table_ = table_in(voi, DCM_VOILUTSequence);
    if (const std::optional<double> centre = decimal_tag(voi, DCM_WindowCenter)) {
      centre_ = *centre;
      width_ = decimal_tag(voi, DCM_WindowWidth).value_or(0);
      voi.findAndGetOFString(DCM_VOILUTFunction, function_);
      // LINEAR counts in whole steps, and would make a threshold of a window for floats from 0 to 1.
      is_exact_ = function_ == "LINEAR_EXACT" || (width_ <= 1 && !dicom.tags().tagExists(DCM_PixelData));
    }
  }

  [[nodiscard]] bool has_voi() const { return voi_table_ || width_ > 0; }
  [[nodiscard]] bool keeps_units() const { return !modality_table_ && slope_ == 1 && intercept_ == 0; }

  [[nodiscard]] double in_units(double stored) const {
    return modality_table_ ? (*modality_table_)(stored) : stored * slope_ + intercept_;
  }

  // From 0 to 1. `range` is used if the file has no VOI LUT or window.
  [[nodiscard]] double brightness(double stored, ValueRange range) const {
    const double value = in_units(stored);
    if (voi_table_) return (*voi_table_)(value) / static_cast<double>((1 << voi_table_->bits()) - 1);
    if (width_ > 0) {
      if (function_ == "SIGMOID") return 1 / (1 + std::exp(-4 * (value - centre_) / width_));
      range = {centre_ - width_ / 2, centre_ + width_ / 2 - (is_exact_ ? 0 : 1)};
    }
    if (value <= range.low) return 0;
    return value >= range.high ? 1 : (value - range.low) / (range.high - range.low);
  }

 private:
  std::optional<LookupTable> modality_table_;
  double slope_ = 1;
  double intercept_ = 0;
  std::optional<LookupTable> voi_table_;
  double centre_ = 0;
  double width_ = 0;
  OFString function_;
  bool is_exact_ = false;
};

class DicomViewer {
 public:
  DicomViewer(const PictureFile& file, Deadline deadline)
      : dicom_(file, DicomFile::Extent::whole), frames_(dicom_), padding_(dicom_), deadline_(std::move(deadline)) {}

  [[nodiscard]] Image show(std::int64_t number) {
    if (number < 0 || number >= dicom_.header().frames) {
      throw bad_input("{}: has no frame {}; its {} frames count from 0", dicom_.file().name, number,
                      dicom_.header().frames);
    }
    deadline_.check(dicom_.file().name);
    const auto frame = static_cast<int>(number);
    if (dicom_.header().is_grey()) return show_grey(frame);
    const DicomSamples samples = frames_.read(frame);
    Image image(dicom_.header().size);
    if (samples.colour == DicomColour::palette) {
      paint_from_palette(samples, image);
    } else {
      paint_colour(samples, image);
    }
    return image;
  }

 private:
  Image show_grey(int frame) {
    const DicomHeader& header = dicom_.header();
    const GreyScale scale(dicom_, frame);
    const bool is_plain_8_bit = header.bits_stored == 8 && !header.is_signed && scale.keeps_units();
    ValueRange range = is_plain_8_bit ? ValueRange{0, 255} : ValueRange{};
    const bool stretches = !is_plain_8_bit && !scale.has_voi();
    if (stretches) raise_notice("DICOM pictures without a window were scaled from their least to their greatest value");
    if (stretches && header.frames > 1) range = range_of_all_frames();
    const DicomSamples samples = frames_.read(frame);
    if (stretches && header.frames == 1) widen(range, samples, scale);

    OFString shape;
    dicom_.tags().findAndGetOFString(DCM_PresentationLUTShape, shape);
    const bool inverts = header.colour == DicomColour::inverted_grey || shape == "INVERSE";
    Image image(header.size);
    for (std::size_t i = 0; i < header.pixels(); ++i) {
      if ((stretches || samples.is_floating) && padding_.covers(samples, i)) continue;
      const double brightness = scale.brightness(samples.number(i), range);
      std::fill_n(&image.pixels[i * Image::kChannels], Image::kChannels,
                  nearest_byte(255 * (inverts ? 1 - brightness : brightness)));
    }
    return image;
  }

  void widen(ValueRange& range, const DicomSamples& samples, const GreyScale& scale) const {
    for (std::size_t i = 0; i < samples.words.size(); ++i) {
      if (padding_.covers(samples, i)) continue;
      const double value = scale.in_units(samples.number(i));
      range = {std::min(range.low, value), std::max(range.high, value)};
    }
  }

  // One range for all, so that equal tissue looks equal and an empty slice stays dark.
  ValueRange range_of_all_frames() {
    if (range_.low <= range_.high) return range_;
    for (int frame = 0; frame < dicom_.header().frames; ++frame) {
      deadline_.check(dicom_.file().name);
      widen(range_, frames_.read(frame), GreyScale(dicom_, frame));
    }
    return range_;
  }

  void paint_from_palette(const DicomSamples& samples, Image& image) const {
    for (std::size_t channel = 0; channel < Image::kChannels; ++channel) {
      const LookupTable table = palette_table(dicom_, channel);
      const int excess_bits = std::max(table.bits() - 8, 0);
      for (std::size_t i = 0; i < samples.words.size(); ++i) {
        image.pixels[i * Image::kChannels + channel] =
            static_cast<std::uint8_t>(table(static_cast<double>(samples[i])) >> excess_bits);
      }
    }
  }

  static void paint_colour(const DicomSamples& samples, Image& image) {
    const std::size_t excess_bits = std::max<std::size_t>(samples.bits, 8) - 8;
    for (std::size_t i = 0; i < image.pixels.size(); ++i)
      image.pixels[i] = static_cast<std::uint8_t>(samples[i] >> excess_bits);
    if (samples.colour == DicomColour::rgb) return;
    for (std::size_t i = 0; i < image.pixels.size(); i += Image::kChannels) {
      const double luma = image.pixels[i];
      const double blue = 1.772 * (image.pixels[i + 1] - 128);
      const double red = 1.402 * (image.pixels[i + 2] - 128);
      image.pixels[i] = nearest_byte(luma + red);
      image.pixels[i + 1] = nearest_byte(luma - (0.114 * blue + 0.299 * red) / 0.587);
      image.pixels[i + 2] = nearest_byte(luma + blue);
    }
  }

  DicomFile dicom_;
  DicomFrames frames_;
  Padding padding_;
  Deadline deadline_;
  ValueRange range_;
};

}  // namespace

PictureHeader probe_dicom(const PictureFile& file) {
  const DicomFile dicom(file, DicomFile::Extent::header);
  const DicomHeader& header = dicom.header();
  // Each sample is widened to four bytes, beside its stored form and the codec's own copies.
  const std::uint64_t sample_bytes = divide_up(header.bits_allocated, 8);
  std::uint64_t per_sample = 4 + sample_bytes;
  if (header.is_encapsulated()) per_sample += header.coding == DicomCoding::jpeg_2000 ? 12 : 2 + sample_bytes;
  std::uint64_t bytes = dicom.tag_bytes() + header.pixels() * header.channels * per_sample;
  if (header.coding == DicomCoding::deflated) bytes += header.pixel_bytes();
  if (header.is_encapsulated()) bytes += 2 * file.bytes.size();
  PictureHeader probed{
      .size = header.size, .frames = header.frames, .codec_bytes = bytes, .pixel_aspect = pixel_aspect_of(dicom)};
  if (!header.is_grey()) read_dicom_profile(dicom, probed);
  return probed;
}

void decode_dicom_frames(const PictureFile& file, const ColourTransform* to_srgb, std::span<const std::int64_t> frames,
                         const std::function<void(Image)>& on_frame, const Deadline& deadline) {
  DicomViewer viewer(file, deadline);
  for (const std::int64_t frame : frames) {
    Image image = viewer.show(frame);
    for (int y = 0; to_srgb != nullptr && y < image.size.height; ++y) {
      to_srgb->apply(ByteView(image.row(y), image.row_bytes()), image.row(y));
    }
    on_frame(std::move(image));
  }
}

}  // namespace ommat
