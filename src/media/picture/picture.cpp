#include "media/picture/picture.h"

#include <algorithm>
#include <array>
#include <limits>
#include <new>

#include "base/error.h"
#include "base/notice.h"
#include "base/units.h"
#include "media/picture/aspect.h"
#include "media/picture/codecs.h"
#include "media/picture/tiff_pages.h"
#include "media/sniff.h"

namespace ommat {
namespace {

struct Codec {
  std::string_view name;
  PictureHeader (*probe)(const PictureFile&);
  void (*decode)(const PictureFile&, const PictureHeader&, PatchSink&);
};

// In the order of PictureFormat.
constexpr std::array<Codec, 11> kCodecs{{
    {"JPEG", probe_jpeg, decode_jpeg},
    {"PNG", probe_png, decode_png},
    {"WebP", probe_webp, decode_webp},
    {"GIF", probe_gif, decode_gif},
    {"TIFF", probe_tiff, decode_tiff},
    {"BMP", probe_bmp, decode_bmp},
    {"AVIF", probe_avif, decode_avif},
    {"HEIC", probe_heif, decode_heif},
    {"DICOM", probe_dicom, nullptr},
    {"JPEG XL", probe_jxl, decode_jxl},
    {"PNM", probe_pnm, decode_pnm},
}};

const Codec& codec_of(PictureFormat format) { return kCodecs.at(static_cast<std::size_t>(format)); }

PictureFile recognise(ByteView bytes, std::string_view name, Look look) {
  if (const std::optional<PictureFormat> format = sniff_picture(bytes)) return {bytes, name, *format, look};
  throw wrong_kind_of_file(bytes, name,
                           "a JPEG, PNG, WebP, GIF, TIFF, BMP, AVIF or HEIC picture, or a JPEG XL, PNM or DICOM file");
}

PictureHeader header_of(const PictureFile& file) {
  PictureHeader header = codec_of(file.format).probe(file);
  if (file.look == Look::stored) {
    header.colour = {.model = header.colour.model};
    header.pixel_aspect = 1;
    if (header.deep) header.deep->may_be_scaled = false;
  }
  return header;
}

Size shown_size(const PictureFile& file, const PictureHeader& header) {
  const Size square = square_size(header.size, header.pixel_aspect);
  return upright_size(file.checked_size(square.width, square.height), header.orientation);
}

PictureInfo info_of(const PictureFile& file) {
  const PictureHeader header = header_of(file);
  const Size size = shown_size(file, header);
  std::uint64_t bytes = picture_working_bytes(header.size) + header.codec_bytes + transform_bytes(header.colour);
  if (pixels_in(size) != header.pixels()) bytes += picture_working_bytes(size);
  return {file.format, size, header.frames, bytes, header.deep && header.colour.model == ColourModel::grey};
}

// An odd side would end in half a pixel, which shifts the whole picture when it is resized.
void reduce_jpeg(PictureHeader& header, int least_side) {
  constexpr int kMaxReduction = 8;
  const auto can_halve = [least_side](int side) { return side % 2 == 0 && side / 2 >= least_side; };
  while (header.reduction < kMaxReduction && can_halve(header.size.width) && can_halve(header.size.height)) {
    header.reduction *= 2;
    header.size = {header.size.width / 2, header.size.height / 2};
  }
}

PatchSource patches_of(const PictureFile& file, const PictureHeader& header) {
  return [&](PatchSink& sink) { codec_of(file.format).decode(file, header, sink); };
}

void decode_shown(const PictureFile& file, std::span<const std::int64_t> frames,
                  const std::function<void(Image)>& on_frame, const Deadline& deadline,
                  int least_side = kMaxPictureSide) try {
  PictureHeader header = header_of(file);
  if (file.format == PictureFormat::jpeg) reduce_jpeg(header, least_side);
  const Size size = shown_size(file, header);
  const auto to_srgb = file.look == Look::viewed ? transform_to_srgb(header.colour, header.deep.has_value()) : nullptr;
  const auto with_square_pixels = [&](Image image) {
    if (image.size == size) return on_frame(std::move(image));
    raise_notice("pictures whose pixels are not square were stretched to their true shape");
    image = stretched(image, size);
    on_frame(std::move(image));
  };
  if (file.format == PictureFormat::dicom)
    return decode_dicom_frames(file, to_srgb.get(), frames, with_square_pixels, deadline);

  if (header.frames > 1) {
    raise_notice(file.format == PictureFormat::tiff ? "only the first page of TIFF files with several was used"
                                                    : "only the first picture of animations and bursts was used");
  }
  const PatchSource decode = patches_of(file, header);
  if (header.deep) return with_square_pixels(draw_deep(header, to_srgb.get(), decode));
  Canvas canvas(header.size, header.orientation, to_srgb.get());
  decode(canvas);
  with_square_pixels(canvas.finish());
} catch (const std::bad_alloc&) {
  throw failure("{}: not enough memory to decode it; free some, or scale the picture down", file.name);
}

Image decode_first_frame(const PictureFile& file, int least_side = kMaxPictureSide) {
  Image first;
  decode_shown(file, std::array{std::int64_t{0}}, [&](Image image) { first = std::move(image); }, {}, least_side);
  return first;
}

}  // namespace

std::string_view format_name(PictureFormat format) { return codec_of(format).name; }

void check_picture_size(std::string_view name, std::int64_t width, std::int64_t height) {
  if (width > kMaxPictureSide || height > kMaxPictureSide) {
    throw bad_input("{}: {}x{} is over the limit of {} pixels a side and {} in all; scale it down or cut it up", name,
                    width, height, kMaxPictureSide, kMaxPicturePixels);
  }
  if (width * height > kMaxPicturePixels) {
    throw bad_input("{}: {}x{} is {} pixels, over the limit of {}; scale it down or cut it up", name, width, height,
                    width * height, kMaxPicturePixels);
  }
}

std::uint64_t picture_working_bytes(Size size) {
  constexpr std::uint64_t kTablesOfAnyCodec = 2 * kMiB;
  constexpr std::uint64_t kBandBytesPerColumn = 512;  // codecs, the canvas and resizing work on bands of up to 32 rows
  const std::uint64_t column = kBandBytesPerColumn + static_cast<std::uint64_t>(size.height) * Image::kChannels;
  return kTablesOfAnyCodec + column * static_cast<std::uint64_t>(size.width);
}

PictureInfo probe_picture(ByteView bytes, std::string_view name, Look look) {
  return info_of(recognise(bytes, name, look));
}

PictureInfo measure_picture(ByteView bytes, std::string_view name) {
  PictureFile file = recognise(bytes, name, Look::stored);
  file.is_limited = false;
  return info_of(file);
}

Image decode_picture(ByteView bytes, std::string_view name, Look look) {
  return decode_first_frame(recognise(bytes, name, look));
}

Image decode_reduced_picture(ByteView bytes, std::string_view name, int least_side) {
  return decode_first_frame(recognise(bytes, name, Look::viewed), least_side);
}

PictureInfo probe_tiff_page(const ByteSource& file, std::uint64_t directory, std::string_view name) {
  return info_of({.name = name, .format = PictureFormat::tiff, .source = &file, .directory = directory});
}

Image decode_tiff_page(const ByteSource& file, std::uint64_t directory, std::string_view name) {
  return decode_first_frame({.name = name, .format = PictureFormat::tiff, .source = &file, .directory = directory});
}

void decode_picture_frames(ByteView bytes, std::string_view name, std::span<const std::int64_t> frames,
                           const std::function<void(Image)>& on_frame, const Deadline& deadline) {
  decode_shown(recognise(bytes, name, Look::viewed), frames, on_frame, deadline);
}

std::vector<float> decode_grey_samples(ByteView bytes, std::string_view name) {
  const PictureFile file = recognise(bytes, name, Look::stored);
  const PictureHeader header = header_of(file);
  if (!header.deep || header.colour.model != ColourModel::grey) {
    throw bad_input("{}: has colours, or only 8 bits; give a grey picture of 16 bits or of floats", name);
  }
  std::vector<float> samples(header.pixels());
  for_each_sample_row(patches_of(file, header), [&](const SampleRow& row) {
    float* out = &samples[static_cast<std::size_t>(row.y) * header.size.width + row.x];
    for (std::size_t i = 0; i < row.samples.size(); i += samples_per_pixel(row.layout))
      *out++ = static_cast<float>(row.samples[i]);
  });
  return samples;
}

bool needs_no_conversion(ByteView bytes, std::string_view name) {
  const PictureFile file = recognise(bytes, name, Look::viewed);
  if (file.format != PictureFormat::jpeg && file.format != PictureFormat::png) return false;
  const PictureHeader header = header_of(file);
  if (header.orientation != Orientation::upright || header.may_be_transparent) return false;
  return !header.deep && square_size(header.size, header.pixel_aspect) == header.size &&
         !differs_from_srgb(header.colour);
}

void PictureFile::read(std::uint64_t offset, std::span<std::uint8_t> into) const {
  if (source != nullptr) return source->read(offset, into);
  std::ranges::copy(bytes.subspan(offset, into.size()), into.begin());
}

void PictureFile::refuse_truncated() const {
  throw bad_input("{}: the {} file is truncated ({} bytes are not all of it); copy or download it again", name,
                  format_name(format), size());
}

void PictureFile::refuse_damaged(std::string_view cause) const {
  cause = cause.substr(0, cause.find_last_not_of(" .\n") + 1);
  throw bad_input("{}: the {} file is damaged ({}); get a new copy, or export it again", name, format_name(format),
                  cause);
}

void PictureFile::refuse_zero_filled() const {
  throw bad_input(
      "{}: the {} file is damaged (part of it is only zeros, as in an unfinished download); copy or download it again",
      name, format_name(format));
}

void PictureFile::refuse_unsupported(std::string_view feature) const {
  throw bad_input("{}: {} with {} is not supported; convert it to an ordinary PNG or JPEG", name, format_name(format),
                  feature);
}

Size PictureFile::checked_size(std::int64_t width, std::int64_t height) const {
  if (width < 1 || height < 1) refuse_damaged(fmt::format("it declares {}x{} pixels", width, height));
  if (is_limited || std::max(width, height) > std::numeric_limits<int>::max()) check_picture_size(name, width, height);
  return {static_cast<int>(width), static_cast<int>(height)};
}

}  // namespace ommat
