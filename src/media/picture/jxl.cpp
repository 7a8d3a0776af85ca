#include <jxl/decode.h>
#include <malloc.h>

#include <exception>

#include "base/error.h"
#include "media/memory.h"
#include "media/picture/codecs.h"

namespace ommat {
namespace {

// Enough for the headers, with the largest colour profile as libjxl unpacks it.
constexpr std::uint64_t kJxlHeaderBytes = 4 * kMaxProfileBytes;

class JxlReader {
 public:
  // A header does not say how many layers the picture has, or how large they are. So libjxl is held to `limit`.
  JxlReader(const PictureFile& file, std::uint64_t limit) : file_(file), limit_(limit) {
    const JxlMemoryManager memory{this, allocate, release};
    decoder_.reset(allocated(JxlDecoderCreate(&memory)));
    check(JxlDecoderSubscribeEvents(decoder_.get(), JXL_DEC_COLOR_ENCODING | JXL_DEC_FULL_IMAGE));
    check(JxlDecoderSetKeepOrientation(decoder_.get(), JXL_TRUE));
    check(JxlDecoderSetInput(decoder_.get(), file.bytes.data(), file.bytes.size()));
    advance_to(JXL_DEC_COLOR_ENCODING);
    check(JxlDecoderGetBasicInfo(decoder_.get(), &info_));
    choose_colour_space();
  }
  JxlReader(const JxlReader&) = delete;
  JxlReader& operator=(const JxlReader&) = delete;

  [[nodiscard]] PictureHeader read_header() const {
    PictureHeader header{file_.checked_size(info_.xsize, info_.ysize), orientation_from_tag(info_.orientation)};
    for (std::size_t i = 0; i < info_.num_extra_channels; ++i) {
      JxlExtraChannelInfo channel;
      check(JxlDecoderGetExtraChannelInfo(decoder_.get(), i, &channel));
      if (channel.type == JXL_CHANNEL_BLACK) file_.refuse_unsupported("CMYK");
    }
    if (info_.num_color_channels == 1) header.colour.model = ColourModel::grey;
    std::size_t profile_bytes = 0;
    if (JxlDecoderGetICCProfileSize(decoder_.get(), JXL_COLOR_PROFILE_TARGET_DATA, &profile_bytes) == JXL_DEC_SUCCESS) {
      Bytes profile(profile_bytes);
      check(JxlDecoderGetColorAsICCProfile(decoder_.get(), JXL_COLOR_PROFILE_TARGET_DATA, profile.data(),
                                           profile.size()));
      header.set_profile(profile);
    }
    if (info_.exponent_bits_per_sample > 0) {
      header.deep = {.full_scale = 1, .is_floating = true, .may_be_scaled = !is_hdr_};
    } else if (info_.bits_per_sample > 8 || is_hdr_) {
      header.deep = {.may_be_scaled = info_.bits_per_sample >= 16 && !is_hdr_};
    }
    // Four bytes a sample: for the frame, for the transforms that lossless coding undoes, and for layers below it.
    const std::uint64_t samples =
        round_up(info_.xsize, 256) * round_up(info_.ysize, 256) * (3 + std::uint64_t{info_.num_extra_channels});
    header.codec_bytes = 16 * kMiB + peak_ + 2 * file_.bytes.size() + 3 * sizeof(float) * samples;
    return header;
  }

  // Of the first frame. libjxl gives them in pieces of a row.
  void read_pixels(const PictureHeader& header, PatchSink& sink) {
    Layout layout = Layout::rgb;
    if (info_.alpha_bits != 0) layout = info_.alpha_premultiplied != 0 ? Layout::premultiplied_rgba : Layout::rgba;
    SampleType type = SampleType::u8;
    JxlPixelFormat format{static_cast<std::uint32_t>(samples_per_pixel(layout)), JXL_TYPE_UINT8, JXL_NATIVE_ENDIAN, 0};
    if (header.deep) {
      type = header.deep->is_floating ? SampleType::f32 : SampleType::u16;
      format.data_type = header.deep->is_floating ? JXL_TYPE_FLOAT : JXL_TYPE_UINT16;
    }
    std::exception_ptr thrown;  // which must not pass through libjxl
    auto guarded = [&](std::size_t x, std::size_t y, std::size_t count, const void* pixels) {
      try {
        sink.draw(static_cast<int>(x), static_cast<int>(y), {pixels, {static_cast<int>(count), 1}, 0, layout, type});
      } catch (...) {
        thrown = std::current_exception();
      }
    };
    const auto callback = [](void* target, std::size_t x, std::size_t y, std::size_t count, const void* pixels) {
      (*static_cast<decltype(guarded)*>(target))(x, y, count, pixels);
    };
    advance_to(JXL_DEC_NEED_IMAGE_OUT_BUFFER);
    check(JxlDecoderSetImageOutCallback(decoder_.get(), &format, callback, &guarded));
    advance_to(JXL_DEC_FULL_IMAGE);
    if (thrown) std::rethrow_exception(thrown);
  }

 private:
  // Lossy pictures are coded in a space of their own, from which libjxl goes straight to sRGB but does not tone-map.
  void choose_colour_space() {
    JxlColorEncoding own;
    const bool is_known =
        JxlDecoderGetColorAsEncodedProfile(decoder_.get(), JXL_COLOR_PROFILE_TARGET_ORIGINAL, &own) == JXL_DEC_SUCCESS;
    is_hdr_ = is_known && ColourCodes{.transfer = static_cast<int>(own.transfer_function)}.is_hdr();
    if (info_.uses_original_profile != 0 || is_hdr_) return;
    const JxlColorEncoding srgb{
        .color_space = info_.num_color_channels == 1 ? JXL_COLOR_SPACE_GRAY : JXL_COLOR_SPACE_RGB,
        .white_point = JXL_WHITE_POINT_D65,
        .primaries = JXL_PRIMARIES_SRGB,
        .transfer_function = JXL_TRANSFER_FUNCTION_SRGB};
    check(JxlDecoderSetPreferredColorProfile(decoder_.get(), &srgb));
  }

  void advance_to(JxlDecoderStatus wanted) { check(JxlDecoderProcessInput(decoder_.get()), wanted); }

  void check(JxlDecoderStatus status, JxlDecoderStatus wanted = JXL_DEC_SUCCESS) const {
    if (status == wanted) return;
    if (is_over_limit_) file_.refuse_unsupported("layers or tables that take far more memory than its pixels");
    if (status == JXL_DEC_NEED_MORE_INPUT) file_.refuse_truncated();
    file_.refuse_damaged("its compressed data is invalid");
  }

  static void* allocate(void* reader, std::size_t bytes) {
    JxlReader& self = *static_cast<JxlReader*>(reader);
    if (bytes > self.limit_ || self.held_ > self.limit_ - bytes) {
      self.is_over_limit_ = true;
      return nullptr;
    }
    void* block = std::malloc(bytes);
    self.held_ += malloc_usable_size(block);
    self.peak_ = std::max(self.peak_, self.held_);
    return block;
  }

  static void release(void* reader, void* block) {
    static_cast<JxlReader*>(reader)->held_ -= malloc_usable_size(block);
    std::free(block);
  }

  const PictureFile& file_;
  std::uint64_t limit_;
  std::uint64_t held_ = 0;
  std::uint64_t peak_ = 0;
  bool is_over_limit_ = false;
  bool is_hdr_ = false;
  JxlBasicInfo info_{};  // NOLINT(bugprone-invalid-enum-default-initialization): libjxl fills it in
  Owned<JxlDecoder, JxlDecoderDestroy> decoder_;
};

}  // namespace

PictureHeader probe_jxl(const PictureFile& file) { return JxlReader(file, kJxlHeaderBytes).read_header(); }

void decode_jxl(const PictureFile& file, const PictureHeader& header, PatchSink& sink) {
  JxlReader(file, header.codec_bytes).read_pixels(header, sink);
}

}  // namespace ommat
