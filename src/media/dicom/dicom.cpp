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

// The words of a value, whether it is typed as signed, unsigned or other.
std::span<const std::uint16_t> words_of(DcmItem& tags, const DcmTagKey& tag) {
  DcmElement* element = nullptr;
  if (tags.findAndGetElement(tag, element).bad()) return {};
  Uint16* words = nullptr;
  if (Sint16* signed_words = nullptr;
      element->getUint16Array(words).bad() && element->getSint16Array(signed_words).good()) {
    words = reinterpret_cast<Uint16*>(signed_words);
  }
  return {words, words == nullptr ? 0 : element->getLength() / 2};
}

class LookupTable {
 public:
  LookupTable(const DicomFile& dicom, DcmItem& tags, const DcmTagKey& descriptor, const DcmTagKey& data) {
    const std::span<const std::uint16_t> shape = words_of(tags, descriptor);
    const std::span<const std::uint16_t> words = words_of(tags, data);
    if (shape.size() != 3 || shape[2] < 1 || shape[2] > 16) dicom.file().refuse_damaged("a lookup table has no shape");
    const std::size_t count = shape[0] == 0 ? 65'536 : shape[0];
    DcmElement* element = nullptr;
    tags.findAndGetElement(descriptor, element);
    first_ =
        dicom.header().is_signed || element->ident() == EVR_SS ? static_cast<std::int16_t>(shape[1]) : int{shape[1]};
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

struct ValueRange {
  double low = std::numeric_limits<double>::infinity();
  double high = -std::numeric_limits<double>::infinity();
};

// The modality LUT, from stored values to the modality's units, and then the VOI LUT or window, to a brightness.
class GreyScale {
 public:
  GreyScale(const DicomFile& dicom, int frame) {
    // An enhanced file keeps these tags with each frame, or once for all.
    const auto holder_of = [&](const DcmTagKey& macro) -> DcmItem& {
      DcmItem* own = sequence_item(sequence_item(&dicom.tags(), DCM_PerFrameFunctionalGroupsSequence, frame), macro);
      DcmItem* shared = sequence_item(sequence_item(&dicom.tags(), DCM_SharedFunctionalGroupsSequence), macro);
      return own != nullptr ? *own : shared != nullptr ? *shared : dicom.tags();
    };
    const auto table_in = [&](DcmItem& tags, const DcmTagKey& sequence) -> std::optional<LookupTable> {
      DcmItem* item = sequence_item(&tags, sequence);
      if (item == nullptr || !item->tagExistsWithValue(DCM_LUTData)) return std::nullopt;
      return LookupTable(dicom, *item, DCM_LUTDescriptor, DCM_LUTData);
    };
    DcmItem& modality = holder_of(DCM_PixelValueTransformationSequence);
    modality_table_ = table_in(modality, DCM_ModalityLUTSequence);
    slope_ = decimal_tag(modality, DCM_RescaleSlope).value_or(1);
    intercept_ = decimal_tag(modality, DCM_RescaleIntercept).value_or(0);

    DcmItem& voi = holder_of(DCM_FrameVOILUTSequence);
    voi_table_ = table_in(voi, DCM_VOILUTSequence);
    if (const std::optional<double> centre = decimal_tag(voi, DCM_WindowCenter)) {
      centre_ = *centre;
      width_ = decimal_tag(voi, DCM_WindowWidth).value_or(0);
      voi.findAndGetOFString(DCM_VOILUTFunction, function_);
    }
  }

  [[nodiscard]] bool has_voi() const { return voi_table_ || width_ > 0; }
  [[nodiscard]] bool keeps_units() const { return !modality_table_ && slope_ == 1 && intercept_ == 0; }

  [[nodiscard]] double in_units(std::int64_t stored) const {
    const auto value = static_cast<double>(stored);
    return modality_table_ ? (*modality_table_)(value) : value * slope_ + intercept_;
  }

  // From 0 to 1. `range` is used if the file has no VOI LUT or window.
  [[nodiscard]] double brightness(std::int64_t stored, ValueRange range) const {
    const double value = in_units(stored);
    if (voi_table_) return (*voi_table_)(value) / static_cast<double>((1 << voi_table_->bits()) - 1);
    if (width_ > 0) {
      if (function_ == "SIGMOID") return 1 / (1 + std::exp(-4 * (value - centre_) / width_));
      range = {centre_ - width_ / 2, centre_ + width_ / 2 - (function_ == "LINEAR_EXACT" ? 0 : 1)};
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
};

class DicomViewer {
 public:
  explicit DicomViewer(const PictureFile& file, Deadline deadline = {})
      : dicom_(file, DicomFile::Extent::whole), frames_(dicom_), deadline_(std::move(deadline)) {}

  [[nodiscard]] Image show(std::int64_t number) {
    if (number < 0 || number >= dicom_.header().frames) {
      throw bad_input("{}: has no frame {}; its {} frames count from 0", dicom_.file().name, number,
                      dicom_.header().frames);
    }
    deadline_.check(dicom_.file().name);
    const auto frame = static_cast<int>(number);
    if (dicom_.header().colour <= DicomColour::inverted_grey) return show_grey(frame);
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
    if (stretches && header.frames > 1) range = range_of_all_frames();
    const DicomSamples samples = frames_.read(frame);
    if (stretches && header.frames == 1) widen(range, samples, scale);

    OFString shape;
    dicom_.tags().findAndGetOFString(DCM_PresentationLUTShape, shape);
    const bool inverts = header.colour == DicomColour::inverted_grey || shape == "INVERSE";
    Image image(header.size);
    for (std::size_t i = 0; i < header.pixels(); ++i) {
      const double brightness = scale.brightness(samples[i], range);
      std::fill_n(&image.pixels[i * Image::kChannels], Image::kChannels,
                  nearest_byte(255 * (inverts ? 1 - brightness : brightness)));
    }
    return image;
  }

  static void widen(ValueRange& range, const DicomSamples& samples, const GreyScale& scale) {
    for (std::size_t i = 0; i < samples.words.size(); ++i) {
      const double value = scale.in_units(samples[i]);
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
    if (!dicom_.tags().tagExists(DCM_RedPaletteColorLookupTableData) &&
        dicom_.tags().tagExists(DCM_SegmentedRedPaletteColorLookupTableData)) {
      dicom_.file().refuse_unsupported("a segmented palette");
    }
    const std::array data{DCM_RedPaletteColorLookupTableData, DCM_GreenPaletteColorLookupTableData,
                          DCM_BluePaletteColorLookupTableData};
    for (std::size_t channel = 0; channel < Image::kChannels; ++channel) {
      const LookupTable table(dicom_, dicom_.tags(), DCM_RedPaletteColorLookupTableDescriptor, data.at(channel));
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
  if (header.coding > DicomCoding::deflated)
    per_sample += header.coding == DicomCoding::jpeg_2000 ? 12 : 2 + sample_bytes;
  std::uint64_t bytes = dicom.tag_bytes() + header.pixels() * header.channels * per_sample;
  if (header.coding == DicomCoding::deflated) bytes += header.pixel_bytes();
  if (header.coding > DicomCoding::deflated) bytes += 2 * file.bytes.size();
  return {.size = header.size, .frames = header.frames, .codec_bytes = bytes};
}

Image decode_dicom(const PictureFile& file, const PictureHeader&) { return DicomViewer(file).show(0); }

void decode_dicom_frames(const PictureFile& file, std::span<const std::int64_t> frames,
                         const std::function<void(Image)>& on_frame, const Deadline& deadline) {
  DicomViewer viewer(file, deadline);
  for (const std::int64_t frame : frames) on_frame(viewer.show(frame));
}

}  // namespace ommat
