#include <libheif/heif.h>
#include <libheif/heif_items.h>

#include <vector>

#include "base/byte_order.h"
#include "base/units.h"
#include "media/memory.h"
#include "media/picture/boxes.h"
#include "media/picture/codecs.h"
#include "media/zero_fill.h"

namespace ommat {
namespace {

using HeifContext = Owned<heif_context, heif_context_free>;
using HeifImage = Owned<heif_image, heif_image_release>;

HeifContext new_heif_context() {
  // The library's own lazy start is not safe from several threads.
  [[maybe_unused]] static const heif_error started = heif_init(nullptr);
  HeifContext context(allocated(heif_context_alloc()));
  heif_context_get_security_limits(context.get())->max_image_size_pixels = kMaxPicturePixels;
  heif_context_set_max_decoding_threads(context.get(), 0);
  return context;
}

// HEVC escapes every third zero in a row. AV1 ends with a set bit, and spends very few bytes on what is flat.
bool is_zero_filled(std::uint32_t item_type, ByteView data) {
  constexpr std::size_t kTooManyZeros = 16;
  constexpr std::size_t kAv1ZeroRun = 512;
  if (item_type == heif_fourcc('h', 'v', 'c', '1')) return has_zero_run(data, kTooManyZeros);
  return trailing_zeros(data) >= kTooManyZeros || has_zero_run(data, kAv1ZeroRun);
}

// libheif crops, turns and mirrors as the container says, and EXIF only repeats that.
class HeifReader {
 public:
  explicit HeifReader(const PictureFile& file) : file_(file), context_(new_heif_context()) {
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
    const std::uint64_t per_pixel = 4 * samples_per_pixel(decoded_layout()) * (is_deep ? 2 : 1);
    header.codec_bytes = 8 * kMiB + 2 * file_.bytes.size() + header.pixels() * per_pixel;
    read_colour_space(header);
    if (is_deep && file_.look == Look::viewed && differs_from_srgb(header.colour))
      header.deep = {.may_be_scaled = false};
    if (std::uint32_t wide = 1, high = 1;
        heif_image_handle_get_pixel_aspect_ratio(primary_.get(), &wide, &high) != 0 && wide != 0 && high != 0) {
      const bool is_turned =
          heif_image_handle_get_ispe_width(primary_.get()) == size.height && size.width != size.height;
      header.pixel_aspect = is_turned ? static_cast<double>(high) / wide : static_cast<double>(wide) / high;
    }
    return header;
  }

  void read_pixels(const PictureHeader& header, PatchSink& sink) const {
    const Layout layout = decoded_layout();
    const HeifImage image = decode(header, /*has_alpha=*/layout != Layout::rgb);
    int stride = 0;
    const std::uint8_t* row = heif_image_get_plane_readonly(image.get(), heif_channel_interleaved, &stride);
    if (!header.deep) return sink.draw(0, 0, {row, header.size, static_cast<std::size_t>(stride), layout});

    const int bits = heif_image_get_bits_per_pixel_range(image.get(), heif_channel_interleaved);
    if (bits <= 8 || bits > 16) file_.refuse_damaged("it gives two different depths");
    const double scale = header.deep->full_scale / ((1 << bits) - 1);
    std::vector<double> samples(samples_per_pixel(layout) * header.size.width);
    for (int y = 0; y < header.size.height; ++y, row += stride) {
      for (std::size_t i = 0; i < samples.size(); ++i) samples[i] = scale * big_endian({row + 2 * i, 2});
      sink.draw(0, y, row_patch(samples, layout));
    }
  }

 private:
  void read_colour_space(PictureHeader& header) const {
    heif_colorspace space = heif_colorspace_undefined;
    heif_chroma chroma = heif_chroma_undefined;
    heif_image_handle_get_preferred_decoding_colorspace(primary_.get(), &space, &chroma);
    if (chroma == heif_chroma_monochrome) header.colour.model = ColourModel::grey;
    Bytes profile(heif_image_handle_get_raw_color_profile_size(primary_.get()));
    if (!profile.empty()) check(heif_image_handle_get_raw_color_profile(primary_.get(), profile.data()));
    header.set_profile(profile);
    heif_color_profile_nclx* codes = nullptr;
    heif_image_handle_get_nclx_color_profile(primary_.get(), &codes);
    const Owned<heif_color_profile_nclx, heif_nclx_color_profile_free> release(codes);
    if (codes != nullptr) header.colour.codes = {codes->color_primaries, codes->transfer_characteristics};
  }

  [[nodiscard]] HeifImage decode(const PictureHeader& header, bool has_alpha) const {
    check_heif_for_zero_fill(file_);
    heif_chroma chroma = has_alpha ? heif_chroma_interleaved_RGBA : heif_chroma_interleaved_RGB;
    if (header.deep) chroma = has_alpha ? heif_chroma_interleaved_RRGGBBAA_BE : heif_chroma_interleaved_RRGGBB_BE;
    const Owned<heif_decoding_options, heif_decoding_options_free> options(allocated(heif_decoding_options_alloc()));
    options->convert_hdr_to_8bit = header.deep ? 0 : 1;
    heif_image* decoded = nullptr;
    check(heif_decode_image(primary_.get(), &decoded, heif_colorspace_RGB, chroma, options.get()));
    HeifImage image(decoded);
    const Size found{heif_image_get_width(decoded, heif_channel_interleaved),
                     heif_image_get_height(decoded, heif_channel_interleaved)};
    if (found != header.size) file_.refuse_damaged("it gives two different sizes");
    return image;
  }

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
  HeifContext context_;
  Owned<heif_image_handle, heif_image_handle_release> primary_;
};

}  // namespace

void check_heif_for_zero_fill(const PictureFile& file) {
  const HeifContext context = new_heif_context();
  // A file that libheif cannot read may still be one for libavif.
  if (heif_context_read_from_memory_without_copy(context.get(), file.bytes.data(), file.bytes.size(), nullptr).code !=
      heif_error_Ok)
    return;
  std::vector<heif_item_id> items(static_cast<std::size_t>(heif_context_get_number_of_items(context.get())));
  heif_context_get_list_of_item_IDs(context.get(), items.data(), static_cast<int>(items.size()));
  for (const heif_item_id item : items) {
    const std::uint32_t type = heif_item_get_item_type(context.get(), item);
    if (type != heif_fourcc('h', 'v', 'c', '1') && type != heif_fourcc('a', 'v', '0', '1')) continue;
    std::uint8_t* data = nullptr;
    std::size_t length = 0;
    if (heif_item_get_item_data(context.get(), item, nullptr, &data, &length).code != heif_error_Ok) continue;
    const bool is_damaged = is_zero_filled(type, {data, length});
    heif_release_item_data(context.get(), &data);
    if (is_damaged) file.refuse_zero_filled();
  }
}

PictureHeader probe_heif(const PictureFile& file) {
  check_heif_boxes(file);
  return HeifReader(file).read_header();
}

void decode_heif(const PictureFile& file, const PictureHeader& header, PatchSink& sink) {
  HeifReader(file).read_pixels(header, sink);
}

}  // namespace ommat
