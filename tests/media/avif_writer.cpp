// avif_writer WIDTH HEIGHT [OPTION NUMBER]... < RGBA > AVIF: a lossless encoder, since not every Pillow has one.

#include <avif/avif.h>

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <string>
#include <vector>

namespace {

void check(bool succeeded) {
  if (!succeeded) std::exit(1);
}

void check(avifResult result) { check(result == AVIF_RESULT_OK); }

unsigned number(const char* text) { return static_cast<unsigned>(std::strtoul(text, nullptr, 10)); }

using Options = std::map<std::string, unsigned>;

avifImage* read_image(unsigned width, unsigned height, Options& options) {
  std::vector<std::uint8_t> pixels(std::size_t{4} * width * height);
  check(std::fread(pixels.data(), 1, pixels.size(), stdin) == pixels.size());
  const bool grey = options["grey"] != 0;
  avifImage* image =
      avifImageCreate(width, height, options["depth"], grey ? AVIF_PIXEL_FORMAT_YUV400 : AVIF_PIXEL_FORMAT_YUV444);
  image->matrixCoefficients = grey ? AVIF_MATRIX_COEFFICIENTS_BT601 : AVIF_MATRIX_COEFFICIENTS_IDENTITY;
  avifRGBImage rgb;
  avifRGBImageSetDefaults(&rgb, image);
  rgb.depth = 8;
  rgb.pixels = pixels.data();
  rgb.rowBytes = 4 * width;
  check(avifImageRGBToYUV(image, &rgb));
  return image;
}

void add_transforms(avifImage& image, Options& options) {
  if (options.contains("aspect")) image.transformFlags |= AVIF_TRANSFORM_PASP;
  image.pasp = {options["aspect"], 1};
  if (options.contains("primaries")) {
    image.colorPrimaries = static_cast<avifColorPrimaries>(options["primaries"]);
    image.transferCharacteristics = static_cast<avifTransferCharacteristics>(options["transfer"]);
  }
  if (options.contains("turns")) image.transformFlags |= AVIF_TRANSFORM_IROT;
  if (options.contains("mirror")) image.transformFlags |= AVIF_TRANSFORM_IMIR;
  image.irot.angle = static_cast<std::uint8_t>(options["turns"]);
  image.imir.axis = static_cast<std::uint8_t>(options["mirror"]);
  if (options.contains("left")) {
    const avifCropRect crop{options["left"], options["top"], options["width"], options["height"]};
    avifDiagnostics ignored{};
    check(avifCleanApertureBoxFromCropRect(&image.clap, &crop, image.width, image.height, &ignored) != 0);
    image.transformFlags |= AVIF_TRANSFORM_CLAP;
  }
}

}  // namespace

// The input holds a profile of `profile` bytes, and then `columns` cells of a grid, or `frames` frames, each of the
// given size.
int main(int argc, char** argv) {
  check(argc >= 3);
  Options options{{"depth", 8}, {"columns", 1}, {"frames", 1}};
  for (int i = 3; i + 1 < argc; i += 2) options[argv[i]] = number(argv[i + 1]);

  std::vector<std::uint8_t> profile(options["profile"]);
  check(profile.empty() || std::fread(profile.data(), 1, profile.size(), stdin) == profile.size());

  avifEncoder* encoder = avifEncoderCreate();
  encoder->codecChoice = AVIF_CODEC_CHOICE_AOM;
  encoder->speed = AVIF_SPEED_FASTEST;
  encoder->quality = encoder->qualityAlpha = AVIF_QUALITY_LOSSLESS;
  const avifAddImageFlags flags = options["frames"] == 1 ? AVIF_ADD_IMAGE_FLAG_SINGLE : AVIF_ADD_IMAGE_FLAG_NONE;
  for (unsigned frame = 0; frame < options["frames"]; ++frame) {
    std::vector<avifImage*> cells(options["columns"]);
    for (avifImage*& cell : cells) {
      Options own = options;
      cell = read_image(number(argv[1]), number(argv[2]), own);
      add_transforms(*cell, own);
      check(avifImageSetProfileICC(cell, profile.data(), profile.size()));
    }
    check(cells.size() == 1 ? avifEncoderAddImage(encoder, cells[0], 1, flags)
                            : avifEncoderAddImageGrid(encoder, options["columns"], 1, cells.data(), flags));
    for (avifImage* cell : cells) avifImageDestroy(cell);
  }
  avifRWData out = AVIF_DATA_EMPTY;
  check(avifEncoderFinish(encoder, &out));
  check(std::fwrite(out.data, 1, out.size, stdout) == out.size);
  avifRWDataFree(&out);
  avifEncoderDestroy(encoder);
}
