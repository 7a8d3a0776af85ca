#include "media/dicom/file.h"

#include <dcmtk/dcmdata/dcdatset.h>
#include <dcmtk/dcmdata/dcdeftag.h>
#include <dcmtk/dcmdata/dcdict.h>
#include <dcmtk/dcmdata/dcfilefo.h>
#include <dcmtk/dcmdata/dcistrma.h>
#include <dcmtk/dcmdata/dcrledrg.h>
#include <dcmtk/dcmjpeg/djdecode.h>
#include <dcmtk/dcmjpls/djdecode.h>
#include <dcmtk/oflog/oflog.h>

#include <algorithm>
#include <mutex>
#include <string_view>

#include "base/byte_order.h"
#include "base/error.h"
#include "base/own_folder.h"
#include "base/time.h"

namespace ommat {
namespace {

constexpr Uint32 kLargestLoadedValue = 256;
constexpr std::uint64_t kBytesPerElement = 256;
constexpr std::uintptr_t kMaxParserStack = 96 * kKiB;  // DCMTK recurses for each nested sequence
constexpr std::chrono::seconds kMaxParseTime{10};      // tags in falling order cost it quadratic time

// A wheel's DCMTK cannot know where its dictionaries are installed.
void load_bundled_dictionaries() {
  DcmDataDictionary& dictionary = dcmDataDict.wrlock();
  for (const char* name : {"dicom.dic", "private.dic"}) dictionary.loadDictionary((own_folder() / name).c_str());
  dcmDataDict.wrunlock();
}

void start_dcmtk() {
  static std::once_flag once;
  std::call_once(once, [] {
    OFLog::configure(OFLogger::OFF_LOG_LEVEL);
    DcmRLEDecoderRegistration::registerCodecs();
    DJDecoderRegistration::registerCodecs(EDC_never, EUC_never, EPC_colorByPixel);
    DJLSDecoderRegistration::registerCodecs(EJLSUC_never, EJLSPC_colorByPixel);
    if (!dcmDataDict.isDictionaryLoaded()) load_bundled_dictionaries();
  });
  if (!dcmDataDict.isDictionaryLoaded()) {
    throw failure("DCMTK's dictionary of tags is missing; set DCMDICTPATH to its dicom.dic");
  }
}

class ViewProducer final : public DcmProducer {
 public:
  explicit ViewProducer(ByteView bytes) : bytes_(bytes) {}

  [[nodiscard]] OFBool good() const override { return true; }
  [[nodiscard]] OFCondition status() const override { return EC_Normal; }
  OFBool eos() override { return avail() == 0; }
  offile_off_t avail() override { return std::ssize(rest()); }

  offile_off_t read(void* into, offile_off_t wanted) override {
    const std::uint8_t* from = rest().data();
    const offile_off_t count = skip(wanted);
    std::copy_n(from, count, static_cast<std::uint8_t*>(into));
    return count;
  }

  offile_off_t skip(offile_off_t wanted) override {
    const offile_off_t count = std::clamp<offile_off_t>(wanted, 0, avail());
    position_ += static_cast<std::size_t>(count);
    return count;
  }

  void putback(offile_off_t count) override { position_ -= std::min(position_, static_cast<std::size_t>(count)); }

  [[nodiscard]] ByteView rest() const { return bytes_.subspan(position_); }

 private:
  ByteView bytes_;
  std::size_t position_ = 0;
};

class ViewStream : public DcmInputStream {
 public:
  explicit ViewStream(ByteView bytes) : DcmInputStream(&producer_), producer_(bytes) {}

  [[nodiscard]] bool is_deflated() const { return currentProducer() != &producer_; }
  // Lets DCMTK come back for a value later.
  [[nodiscard]] DcmInputStreamFactory* newFactory() const override {
    return is_deflated() ? nullptr : new Factory(producer_.rest());
  }

 private:
  class Factory final : public DcmInputStreamFactory {
   public:
    explicit Factory(ByteView bytes) : bytes_(bytes) {}
    [[nodiscard]] DcmInputStream* create() const override { return new ViewStream(bytes_); }
    [[nodiscard]] DcmInputStreamFactory* clone() const override { return new Factory(bytes_); }
    [[nodiscard]] DcmInputStreamFactoryType ident() const override { return DFT_DcmInputTempFileStreamFactory; }

   private:
    ByteView bytes_;
  };

  ViewProducer producer_;
};

// Ends as soon as parsing passes a limit. DCMTK has no limits, and would leak if an exception passed through it.
class LimitedStream final : public ViewStream {
 public:
  LimitedStream(ByteView bytes, std::uint64_t inflated_limit) : ViewStream(bytes), inflated_limit_(inflated_limit) {}

  [[nodiscard]] OFBool good() const override { return excess_.empty() && ViewStream::good(); }
  [[nodiscard]] OFCondition status() const override {
    return excess_.empty() ? ViewStream::status() : EC_InvalidStream;
  }
  offile_off_t avail() override { return excess_.empty() ? ViewStream::avail() : 0; }

  offile_off_t read(void* into, offile_off_t wanted) override {
    check_inflation(wanted);
    const offile_off_t count = excess_.empty() ? ViewStream::read(into, wanted) : 0;
    last_word_ = count == 4 ? little_endian({static_cast<const std::uint8_t*>(into), 4}) : 0;
    return count;
  }

  // DCMTK calls this just after it has read the length of a large value. It skips a plain value, but for a deflated one
  // it would allocate that whole length before reading a byte.
  [[nodiscard]] DcmInputStreamFactory* newFactory() const override {
    check_inflation(last_word_);
    return ViewStream::newFactory();
  }

  // Comes before each tag.
  void mark() override {
    ViewStream::mark();
    if (stack_start_ - std::min(stack_start_, stack_now()) > kMaxParserStack) excess_ = "sequences nested so deeply";
    ++elements_;
    if (elements_ > kMaxDicomElements || (elements_ % 1024 == 0 && Clock::now() > deadline_)) excess_ = "so many tags";
  }

  [[nodiscard]] std::string_view excess() const { return excess_; }
  [[nodiscard]] std::uint64_t elements() const { return elements_; }

 private:
  static std::uintptr_t stack_now() { return reinterpret_cast<std::uintptr_t>(__builtin_frame_address(0)); }

  void check_inflation(offile_off_t more) const {
    if (is_deflated() && static_cast<std::uint64_t>(tell() + more) > inflated_limit_) {
      excess_ = "deflated data that grows far beyond its pixels";
    }
  }

  std::uint64_t inflated_limit_;
  std::uintptr_t stack_start_ = stack_now();
  Instant deadline_ = Clock::now() + kMaxParseTime;
  std::uint64_t elements_ = 0;
  std::uint32_t last_word_ = 0;
  mutable std::string_view excess_;
};

DicomCoding coding_of(E_TransferSyntax syntax, const PictureFile& file) {
  switch (syntax) {
    case EXS_LittleEndianImplicit:
    case EXS_LittleEndianExplicit:
    case EXS_BigEndianImplicit:
    case EXS_BigEndianExplicit:
      return DicomCoding::plain;
    case EXS_DeflatedLittleEndianExplicit:
      return DicomCoding::deflated;
    case EXS_RLELossless:
      return DicomCoding::rle;
    case EXS_JPEGProcess1:
    case EXS_JPEGProcess2_4:
    case EXS_JPEGProcess14:
    case EXS_JPEGProcess14SV1:
      return DicomCoding::jpeg;
    case EXS_JPEGLSLossless:
    case EXS_JPEGLSLossy:
      return DicomCoding::jpeg_ls;
    case EXS_JPEG2000LosslessOnly:
    case EXS_JPEG2000:
    case EXS_HighThroughputJPEG2000LosslessOnly:
    case EXS_HighThroughputJPEG2000withRPCLOptionsLosslessOnly:
    case EXS_HighThroughputJPEG2000:
      return DicomCoding::jpeg_2000;
    default:
      file.refuse_unsupported(fmt::format("the transfer syntax '{}'", DcmXfer(syntax).getXferName()));
  }
}

DicomColour dicom_colour_of(DcmItem& tags, const DicomHeader& header, const PictureFile& file) {
  OFString name;
  tags.findAndGetOFString(DCM_PhotometricInterpretation, name);
  if (header.channels == 1) {
    if (name == "MONOCHROME2" || name.empty()) return DicomColour::grey;
    if (name == "MONOCHROME1") return DicomColour::inverted_grey;
    if (name == "PALETTE COLOR") return DicomColour::palette;
  } else if (header.channels == 3) {
    // JPEG 2000 undoes its own two transforms.
    if (name == "RGB" || name == "YBR_RCT" || name == "YBR_ICT") return DicomColour::rgb;
    if (name == "YBR_FULL") return DicomColour::ybr;
    if (name == "YBR_FULL_422") return header.is_encapsulated() ? DicomColour::ybr : DicomColour::ybr_422;
  }
  file.refuse_unsupported("colours other than MONOCHROME1, MONOCHROME2, PALETTE COLOR, RGB and full-range YBR");
}

}  // namespace

DicomFile::DicomFile(const PictureFile& file, Extent extent) : file_(file) {
  start_dcmtk();
  parse(Extent::header, kMaxDeflatedHeaderBytes);
  read_header();
  if (extent == Extent::whole) parse(extent, tag_bytes_ + header_.pixel_bytes() + kKiB);
}

DicomFile::~DicomFile() = default;

DcmItem& DicomFile::tags() const { return *parsed_->getDataset(); }

void DicomFile::parse(Extent extent, std::uint64_t inflated_limit) {
  parsed_ = std::make_unique<DcmFileFormat>();
  LimitedStream stream(file_.bytes, inflated_limit);
  const DcmTagKey stop = extent == Extent::header ? DCM_FloatPixelData : DcmTagKey(0x7FE0, 0x0011);
  parsed_->transferInit();
  const OFCondition result = parsed_->readUntilTag(stream, EXS_Unknown, EGL_noChange, kLargestLoadedValue, stop);
  parsed_->transferEnd();
  if (!stream.excess().empty()) file_.refuse_unsupported(stream.excess());
  if (result.bad()) {
    if (result == EC_StreamNotifyClient || stream.eos()) file_.refuse_truncated();
    file_.refuse_damaged("its tags cannot be read");
  }
  if (extent == Extent::header) {
    tag_bytes_ = static_cast<std::uint64_t>(stream.tell()) + stream.elements() * kBytesPerElement;
  }
}

void DicomFile::read_header() {
  const auto number = [&](const DcmTagKey& tag, std::size_t fallback) -> std::size_t {
    Uint16 value = 0;
    return tags().findAndGetUint16(tag, value).good() ? value : fallback;
  };
  if (!tags().tagExistsWithValue(DCM_Rows) || !tags().tagExistsWithValue(DCM_Columns)) {
    throw bad_input("{}: this DICOM file has no picture, like a report or a DICOMDIR, or is cut short; give an image",
                    file_.name);
  }
  header_.size = file_.checked_size(static_cast<int>(number(DCM_Columns, 0)), static_cast<int>(number(DCM_Rows, 0)));
  if (Sint32 frames = 0; tags().findAndGetSint32(DCM_NumberOfFrames, frames).good() && frames > 0)
    header_.frames = frames;
  if (file_.is_limited && header_.frames > kMaxDicomFrames) {
    throw bad_input("{}: {} frames are over the limit of {}; split the file", file_.name, header_.frames,
                    kMaxDicomFrames);
  }

  const E_TransferSyntax syntax = parsed_->getDataset()->getOriginalXfer();
  header_.coding = coding_of(syntax, file_);
  header_.is_big_endian = DcmXfer(syntax).isBigEndian();
  header_.channels = number(DCM_SamplesPerPixel, 1);
  header_.colour = dicom_colour_of(tags(), header_, file_);
  const std::size_t bits = header_.bits_allocated = number(DCM_BitsAllocated, 0);
  header_.bits_stored = number(DCM_BitsStored, bits);
  header_.is_signed = number(DCM_PixelRepresentation, 0) == 1;
  header_.is_planar = !header_.is_encapsulated() && number(DCM_PlanarConfiguration, 0) == 1;
  if (bits != 8 && bits != 16 && bits != 32 && ((bits != 1 && bits != 64) || header_.is_encapsulated())) {
    file_.refuse_unsupported(fmt::format("{}-bit samples", bits));
  }
  if (header_.bits_stored < 1 || header_.bits_stored > bits) file_.refuse_damaged("its Bits Stored is out of range");
  if (file_.is_limited && header_.coding == DicomCoding::deflated && header_.pixel_bytes() > kMaxDeflatedPixelBytes) {
    file_.refuse_unsupported(fmt::format("over {} of deflated pixels", format_size(kMaxDeflatedPixelBytes)));
  }
}

}  // namespace ommat
