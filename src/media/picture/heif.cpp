#include <libheif/heif.h>

#include "base/units.h"
#include "media/canvas.h"
#include "media/memory.h"
#include "media/picture/boxes.h"
#include "media/picture/codecs.h"

namespace ommat {
namespace {

// libheif crops, turns and mirrors as the container says, and EXIF only repeats that.
class HeifReader {
 public:
  explicit HeifReader(const PictureFile& file) : file_(file) {
    // The library's own lazy start is not safe from several threads.
    [[maybe_unused]] static const heif_error started = heif_init(nullptr);
    context_.reset(allocated(heif_context_alloc()));
    heif_context_get_security_limits(context_.get())->max_image_size_pixels = kMaxPicturePixels;
    heif_context_set_max_decoding_threads(context_.get(), 0);
    check(heif_context_read_from_memory_without_copy(context_.get(), file.bytes.data(), file.bytes.size(), nullptr));
    heif_image_handle* primary = nullptr;
    check(heif_context_get_primary_image_handle(context_.get(), &primary));
    primary_.reset(primary);
  }

  [[nodiscard]] PictureHeader read_header() const {
    const Size size =
        file_.checked_size(heif_image_handle_get_width(primary_.get()), heif_image_handle_get_height(primary_.get()));
    PictureHeader header{size, Orientation::upright, heif_context_get_number_of_top_level_images(context_.get())};
    // libheif makes a new image at each step: decoded, turned, in RGB, in 8 bits, interleaved.
    const bool is_deep = heif_image_handle_get_luma_bits_per_pixel(primary_.get()) != 8;
    const std::uint64_t per_pixel = 4 * bytes_per_pixel(decoded_layout()) * (is_deep ? 2 : 1);
    header.codec_bytes = 8 * kMiB + 2 * file_.bytes.size() + header.pixels() * per_pixel;
    return header;
  }

  [[nodiscard]] Image read_pixels(Size size) const {
    const Layout layout = decoded_layout();
    const Owned<heif_decoding_options, heif_decoding_options_free> options(allocated(heif_decoding_options_alloc()));
    options->convert_hdr_to_8bit = 1;
    const heif_chroma chroma = layout == Layout::rgb ? heif_chroma_interleaved_RGB : heif_chroma_interleaved_RGBA;
    heif_image* decoded = nullptr;
    check(heif_decode_image(primary_.get(), &decoded, heif_colorspace_RGB, chroma, options.get()));
    const Owned<heif_image, heif_image_release> image(decoded);

    int stride = 0;
    const std::uint8_t* pixels = heif_image_get_plane_readonly(decoded, heif_channel_interleaved, &stride);
    const Size found{heif_image_get_width(decoded, heif_channel_interleaved),
                     heif_image_get_height(decoded, heif_channel_interleaved)};
    if (pixels == nullptr || found != size) file_.refuse_damaged("it gives two different sizes");
    Canvas canvas(size, Orientation::upright);
    canvas.draw(0, 0, {pixels, size, static_cast<std::size_t>(stride), layout});
    return canvas.finish();
  }

 private:
  [[nodiscard]] Layout decoded_layout() const {
    if (heif_image_handle_has_alpha_channel(primary_.get()) == 0) return Layout::rgb;
    return heif_image_handle_is_premultiplied_alpha(primary_.get()) != 0 ? Layout::premultiplied_rgba : Layout::rgba;
  }

  void check(const heif_error& error) const {
    if (error.code == heif_error_Ok) return;
    if (error.subcode == heif_suberror_End_of_data) file_.refuse_damaged("its data ends early; it may be truncated");
    if (error.subcode == heif_suberror_Unsupported_codec || error.code == heif_error_Plugin_loading_error) {
      file_.refuse_unsupported("a codec other than HEVC or AV1");
    }
    file_.refuse_damaged(error.message != nullptr ? error.message : "its compressed data is invalid");
  }

  const PictureFile& file_;
  Owned<heif_context, heif_context_free> context_;
  Owned<heif_image_handle, heif_image_handle_release> primary_;
};

}  // namespace

PictureHeader probe_heif(const PictureFile& file) {
  check_heif_boxes(file);
  return HeifReader(file).read_header();
}

Image decode_heif(const PictureFile& file, const PictureHeader& header) {
  return HeifReader(file).read_pixels(header.size);
}

}  // namespace ommat
