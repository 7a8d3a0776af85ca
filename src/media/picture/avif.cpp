#include <avif/avif.h>

#include "base/units.h"
#include "media/memory.h"
#include "media/picture/boxes.h"
#include "media/picture/codecs.h"

namespace ommat {
namespace {

using Decoder = Owned<avifDecoder, avifDecoderDestroy>;

// libavif insists on its own brand; libheif also reads AV1 in a generic container.
bool has_avif_brand(const PictureFile& file) {
  const avifROData data{file.bytes.data(), file.bytes.size()};
  return avifPeekCompatibleFileType(&data) != 0;
}

void check(const PictureFile& file, const avifDecoder& decoder, avifResult result) {
  if (result == AVIF_RESULT_OK) return;
  if (result == AVIF_RESULT_OUT_OF_MEMORY) throw std::bad_alloc();
  if (result == AVIF_RESULT_TRUNCATED_DATA) file.refuse_truncated();
  file.refuse_damaged(decoder.diag.error[0] != '\0' ? decoder.diag.error : avifResultToString(result));
}

Decoder parse(const PictureFile& file) {
  Decoder decoder(allocated(avifDecoderCreate()));
  decoder->strictFlags = AVIF_STRICT_DISABLED;  // early encoders left boxes out
  decoder->ignoreExif = AVIF_TRUE;
  decoder->ignoreXMP = AVIF_TRUE;
  decoder->imageSizeLimit = kMaxPicturePixels;
  decoder->imageDimensionLimit = kMaxPictureSide;
  check(file, *decoder, avifDecoderSetIOMemory(decoder.get(), file.bytes.data(), file.bytes.size()));
  check(file, *decoder, avifDecoderParse(decoder.get()));
  return decoder;
}

// An invalid crop is ignored, as browsers do.
avifCropRect visible_part(const avifImage& image) {
  avifCropRect crop{};
  avifDiagnostics ignored{};
  if ((image.transformFlags & AVIF_TRANSFORM_CLAP) != 0 &&
      avifCropRectFromCleanApertureBox(&crop, &image.clap, image.width, image.height, &ignored) != 0) {
    return crop;
  }
  return {0, 0, image.width, image.height};
}

// The container turns the picture anticlockwise, and then mirrors it.
Orientation orientation_of(const avifImage& image) {
  using enum Orientation;
  constexpr Orientation kByMirrorAndTurns[3][4] = {
      {upright, turn_anticlockwise, turn_half, turn_clockwise},
      {flip_top_bottom, transpose, flip_left_right, transverse},
      {flip_left_right, transverse, flip_top_bottom, transpose},
  };
  const int mirror = (image.transformFlags & AVIF_TRANSFORM_IMIR) != 0 ? 1 + image.imir.axis % 2 : 0;
  const int turns = (image.transformFlags & AVIF_TRANSFORM_IROT) != 0 ? image.irot.angle % 4 : 0;
  return kByMirrorAndTurns[mirror][turns];
}

}  // namespace

PictureHeader probe_avif(const PictureFile& file) {
  if (!has_avif_brand(file)) return probe_heif(file);
  check_heif_boxes(file);
  const Decoder decoder = parse(file);
  const avifCropRect crop = visible_part(*decoder->image);
  // The codec's padded planes, a copy for its filters and one for a grid's whole; then the RGBA pixels.
  const avifImage& coded = *decoder->image;
  const std::uint64_t pixels = round_up(coded.width, 128) * round_up(coded.height, 128);
  const std::uint64_t half_planes =
      (coded.yuvFormat == AVIF_PIXEL_FORMAT_YUV420 ? 3U : 6U) + (decoder->alphaPresent != 0 ? 2U : 0U);
  const std::uint64_t bytes =
      4 * kMiB + file.bytes.size() + pixels * (3 * half_planes * divide_up(coded.depth, 8) / 2 + 4);
  PictureHeader header{file.checked_size(crop.width, crop.height), orientation_of(coded), decoder->imageCount, bytes};
  if ((coded.transformFlags & AVIF_TRANSFORM_PASP) != 0 && coded.pasp.vSpacing != 0) {
    header.pixel_aspect = static_cast<double>(coded.pasp.hSpacing) / coded.pasp.vSpacing;
  }
  if (coded.yuvFormat == AVIF_PIXEL_FORMAT_YUV400) header.colour.model = ColourModel::grey;
  header.colour.codes = {coded.colorPrimaries, coded.transferCharacteristics};
  header.set_profile({coded.icc.data, coded.icc.size});
  if (coded.depth > 8 && file.look == Look::viewed && differs_from_srgb(header.colour)) {
    header.deep = {.may_be_scaled = false};
    header.codec_bytes += 4 * pixels;
  }
  return header;
}

void decode_avif(const PictureFile& file, const PictureHeader& header, PatchSink& sink) {
  if (!has_avif_brand(file)) return decode_heif(file, header, sink);
  check_heif_for_zero_fill(file);
  const Decoder decoder = parse(file);
  check(file, *decoder, avifDecoderNextImage(decoder.get()));
  const avifImage& coded = *decoder->image;
  const avifCropRect crop = visible_part(coded);
  if (file.checked_size(crop.width, crop.height) != header.size) file.refuse_damaged("it gives two different sizes");
  const Size size = file.checked_size(coded.width, coded.height);
  const Layout layout = coded.alphaPlane != nullptr ? Layout::rgba : Layout::rgb;

  avifRGBImage rgb;
  avifRGBImageSetDefaults(&rgb, &coded);
  rgb.depth = header.deep ? 16 : 8;
  rgb.format = layout == Layout::rgba ? AVIF_RGB_FORMAT_RGBA : AVIF_RGB_FORMAT_RGB;
  rgb.rowBytes = rgb.width * avifRGBImagePixelSize(&rgb);
  rgb.pixels = sink.buffer_for(size, layout);
  if (rgb.pixels != nullptr) return check(file, *decoder, avifImageYUVToRGB(&coded, &rgb));

  const std::size_t stride = rgb.rowBytes;
  const LazyBuffer pixels(stride * size.height);
  rgb.pixels = pixels.data();
  check(file, *decoder, avifImageYUVToRGB(&coded, &rgb));
  const std::uint8_t* visible = pixels.data() + crop.y * stride + crop.x * avifRGBImagePixelSize(&rgb);
  sink.draw(0, 0, {visible, header.size, stride, layout, header.deep ? SampleType::u16 : SampleType::u8});
}

}  // namespace ommat
