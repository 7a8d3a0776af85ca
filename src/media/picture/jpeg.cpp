// jpeglib.h uses FILE without declaring it.
#include <cstdio>
// clang-format off
#include <jpeglib.h>
#include <jerror.h>
// clang-format on

#include <algorithm>
#include <array>
#include <csetjmp>
#include <string>

#include "media/memory.h"
#include "media/picture/codecs.h"
#include "media/zero_fill.h"

namespace ommat {
namespace {

// Encoders write about ten. Each costs a pass over the whole picture, however few bytes it has.
constexpr int kMaxScans = 100;
constexpr int kJpegBandRows = 32;
// Some cameras leave a few bytes after a scan. More are what the decoder did not reach, having lost its place.
constexpr int kMaxStrayBytes = 64;
constexpr int kReadAheadBytes = 8;
constexpr std::size_t kJpegZeroRun = 128;

class JpegReader {
 public:
  explicit JpegReader(const PictureFile& file) : file_(file) {
    jpeg_.err = jpeg_std_error(&errors_);
    jpeg_.client_data = this;
    errors_.error_exit = stop;
    errors_.emit_message = judge_warning;
    progress_.progress_monitor = limit_scans;
  }
  ~JpegReader() { jpeg_destroy_decompress(&jpeg_); }
  JpegReader(const JpegReader&) = delete;
  JpegReader& operator=(const JpegReader&) = delete;

  PictureHeader read_header() {
    guarded([&] {
      jpeg_create_decompress(&jpeg_);
      jpeg_.progress = &progress_;
      jpeg_mem_src(&jpeg_, file_.bytes.data(), file_.bytes.size());
      jpeg_save_markers(&jpeg_, JPEG_APP0 + 1, 0xFFFF);
      jpeg_save_markers(&jpeg_, JPEG_APP0 + 2, 0xFFFF);
      jpeg_read_header(&jpeg_, TRUE);
    });
    const Size size = file_.checked_size(jpeg_.image_width, jpeg_.image_height);
    if (jpeg_.data_precision != 8) file_.refuse_unsupported(std::to_string(jpeg_.data_precision) + "-bit samples");
    PictureHeader header{size, orientation()};
    read_colour_space(header);
    for (jpeg_saved_marker_ptr marker = jpeg_.marker_list; marker != nullptr; marker = marker->next) {
      header.codec_bytes += sizeof *marker + marker->data_length;
    }
    // With several scans, every coefficient is kept until the last.
    if (jpeg_has_multiple_scans(&jpeg_) != 0) {
      for (const jpeg_component_info& plane :
           std::span(jpeg_.comp_info, static_cast<std::size_t>(jpeg_.num_components))) {
        header.codec_bytes +=
            sizeof(JBLOCK) * (plane.width_in_blocks + MAX_SAMP_FACTOR) * (plane.height_in_blocks + MAX_SAMP_FACTOR);
      }
    }
    return header;
  }

  void read_pixels(const PictureHeader& header, PatchSink& sink) {
    read_header();
    first_scan_ = jpeg_.src->next_input_byte;
    // Adobe's programs store ink inverted, and Pillow takes every CMYK file for theirs.
    const Layout layout = jpeg_.num_components == 4 ? Layout::inverted_cmyk : Layout::rgb;
    jpeg_.out_color_space = layout == Layout::rgb ? JCS_RGB : JCS_CMYK;
    jpeg_.scale_num = 1;
    jpeg_.scale_denom = static_cast<unsigned>(header.reduction);
    guarded([&] { jpeg_start_decompress(&jpeg_); });

    const std::size_t stride = samples_per_pixel(layout) * header.size.width;
    Bytes band(stride * kJpegBandRows);
    for (int top = 0; top < header.size.height; top += kJpegBandRows) {
      const int rows = std::min(kJpegBandRows, header.size.height - top);
      guarded([&] {
        for (int y = 0; y < rows; ++y) {
          JSAMPROW row = &band[y * stride];
          jpeg_read_scanlines(&jpeg_, &row, 1);
        }
      });
      sink.draw(0, top, {band.data(), {header.size.width, rows}, stride, layout});
    }
    if (jpeg_has_multiple_scans(&jpeg_) == 0) check_only_scan();
    if ((skipped_codes_ && has_zero_run(scanned(), kJpegZeroRun)) ||
        (ran_out_ && trailing_zeros(file_.bytes) >= kJpegZeroRun)) {
      file_.refuse_zero_filled();
    }
    // Only a single Huffman scan shows by itself that it is whole; other files need their end marker.
    if (ran_out_ && (jpeg_.arith_code || jpeg_has_multiple_scans(&jpeg_))) file_.refuse_truncated();
  }

 private:
  void read_colour_space(PictureHeader& header) {
    if (jpeg_.num_components == 1) header.colour.model = ColourModel::grey;
    if (jpeg_.num_components == 4) header.colour.model = ColourModel::cmyk;
    JOCTET* profile = nullptr;
    unsigned length = 0;
    guarded([&] { jpeg_read_icc_profile(&jpeg_, &profile, &length); });
    const Owned<JOCTET, std::free> release(profile);
    header.set_profile({profile, length});
    if (errors_.msg_code == JWRN_BOGUS_ICC) header.colour.has_unreadable_profile = true;
  }

  // From the first scan up to where libjpeg is.
  [[nodiscard]] ByteView scanned() const {
    return {first_scan_, ran_out_ ? file_.bytes.data() + file_.bytes.size() : jpeg_.src->next_input_byte};
  }

  // Zeros are valid codes, so libjpeg decodes them without a word. With them, a file has no end marker, or its blocks
  // end before that.
  void check_only_scan() const {
    constexpr std::size_t kZerosAtEnd = 4;
    const ByteView rest(scanned().data() + scanned().size(), file_.bytes.data() + file_.bytes.size());
    const bool is_at_marker = jpeg_.unread_marker != 0 && !ran_out_;
    const auto is_marker = [](std::uint8_t first, std::uint8_t second) {
      return first == 0xFF && second != 0 && second != 0xFF;
    };
    const ByteView stray(rest.begin(), is_at_marker ? rest.begin() : std::ranges::adjacent_find(rest, is_marker));
    if (!is_at_marker && stray.size() == rest.size() && trailing_zeros(file_.bytes) >= kZerosAtEnd)
      file_.refuse_zero_filled();
    if (has_zero_run(scanned(), kJpegZeroRun) && (stray.size() > kReadAheadBytes || !zeros_may_be_flat())) {
      file_.refuse_zero_filled();
    }
    if (stray.size() < rest.size() && codes_in(stray) > kMaxStrayBytes)
      file_.refuse_damaged("its blocks end before its data does");
  }

  // Whether a run of zeros could be blocks of one colour: the first code of each table is that for a block's end.
  [[nodiscard]] bool zeros_may_be_flat() const {
    if (jpeg_.progressive_mode != 0 || jpeg_.arith_code != 0) return true;
    return std::ranges::all_of(std::span(jpeg_.cur_comp_info, static_cast<std::size_t>(jpeg_.comps_in_scan)),
                               [&](const jpeg_component_info* plane) {
                                 const JHUFF_TBL* table = jpeg_.ac_huff_tbl_ptrs[plane->ac_tbl_no % NUM_HUFF_TBLS];
                                 return table == nullptr || table->huffval[0] == 0;
                               });
  }

  // The bytes that are not padding.
  static std::ptrdiff_t codes_in(ByteView stray) {
    return std::ranges::count_if(stray, [](std::uint8_t byte) { return byte != 0 && byte != 0xFF; });
  }

  // Among the bytes that libjpeg has just skipped, before a restart marker or the next scan.
  [[nodiscard]] std::ptrdiff_t codes_just_skipped() const {
    if (first_scan_ == nullptr || ran_out_) return 0;
    return codes_in(scanned().last(std::min<std::size_t>(errors_.msg_parm.i[0], scanned().size())));
  }

  // libjpeg leaves `calls` by longjmp, so nothing in it may have a destructor.
  void guarded(auto calls) {
    if (setjmp(escape_) != 0) refuse();
    calls();
  }

  static JpegReader& self(j_common_ptr jpeg) { return *static_cast<JpegReader*>(jpeg->client_data); }
  [[noreturn]] static void stop(j_common_ptr jpeg) { std::longjmp(self(jpeg).escape_, 1); }

  static void limit_scans(j_common_ptr jpeg) {
    if (self(jpeg).jpeg_.input_scan_number > kMaxScans) stop(jpeg);
  }

  // Stops at the warnings after which libjpeg would make up headers or pixels.
  static void judge_warning(j_common_ptr jpeg, int /*level*/) {
    const int code = jpeg->err->msg_code;
    if (code == JWRN_JPEG_EOF) {
      self(jpeg).ran_out_ = true;
      if (self(jpeg).jpeg_.input_scan_number == 0) stop(jpeg);
    }
    if (code == JWRN_HIT_MARKER || code == JWRN_MUST_RESYNC || code == JWRN_HUFF_BAD_CODE) stop(jpeg);
    if (code == JWRN_EXTRANEOUS_DATA) {
      const std::ptrdiff_t codes = self(jpeg).codes_just_skipped();
      if (codes > kMaxStrayBytes) stop(jpeg);
      if (codes > kReadAheadBytes) self(jpeg).skipped_codes_ = true;
    }
  }

  [[noreturn]] void refuse() {
    if (errors_.msg_code == JERR_OUT_OF_MEMORY) throw std::bad_alloc();
    if (jpeg_.image_width > 0 && jpeg_.image_height > 0) file_.checked_size(jpeg_.image_width, jpeg_.image_height);
    if (jpeg_.input_scan_number > kMaxScans) {
      file_.refuse_unsupported("more than " + std::to_string(kMaxScans) + " scans");
    }
    if (first_scan_ != nullptr && has_zero_run(scanned(), kJpegZeroRun) && !zeros_may_be_flat())
      file_.refuse_zero_filled();
    if (ran_out_ && trailing_zeros(file_.bytes) >= kJpegZeroRun) file_.refuse_zero_filled();
    if (ran_out_ || (errors_.msg_code == JWRN_HIT_MARKER && jpeg_.unread_marker == JPEG_EOI)) file_.refuse_truncated();
    std::array<char, JMSG_LENGTH_MAX> message{};
    errors_.format_message(reinterpret_cast<j_common_ptr>(&jpeg_), message.data());
    file_.refuse_damaged(message.data());
  }

  [[nodiscard]] Orientation orientation() const {
    for (jpeg_saved_marker_ptr marker = jpeg_.marker_list; marker != nullptr; marker = marker->next) {
      const ByteView body(marker->data, marker->data_length);
      if (as_text(body).starts_with("Exif")) return exif_orientation(body);
    }
    return Orientation::upright;
  }

  const PictureFile& file_;
  jpeg_decompress_struct jpeg_{};
  jpeg_error_mgr errors_{};
  jpeg_progress_mgr progress_{};
  std::jmp_buf escape_{};
  const std::uint8_t* first_scan_ = nullptr;  // once decoding has begun
  bool skipped_codes_ = false;
  bool ran_out_ = false;
};

}  // namespace

PictureHeader probe_jpeg(const PictureFile& file) { return JpegReader(file).read_header(); }

void decode_jpeg(const PictureFile& file, const PictureHeader& header, PatchSink& sink) {
  JpegReader(file).read_pixels(header, sink);
}

}  // namespace ommat
