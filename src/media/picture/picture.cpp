#include "media/picture/picture.h"

#include <algorithm>
#include <array>
#include <limits>
#include <new>

#include "base/error.h"
#include "base/units.h"
#include "media/picture/codecs.h"
#include "media/sniff.h"

namespace ommat {
namespace {

struct Codec {
  std::string_view name;
  PictureHeader (*probe)(const PictureFile&);
  Image (*decode)(const PictureFile&, const PictureHeader&);
};

// In the order of PictureFormat.
constexpr std::array<Codec, 9> kCodecs{{
    {"JPEG", probe_jpeg, decode_jpeg},
    {"PNG", probe_png, decode_png},
    {"WebP", probe_webp, decode_webp},
    {"GIF", probe_gif, decode_gif},
    {"TIFF", probe_tiff, decode_tiff},
    {"BMP", probe_bmp, decode_bmp},
    {"AVIF", probe_avif, decode_avif},
    {"HEIC", probe_heif, decode_heif},
    {"DICOM", probe_dicom, decode_dicom},
}};

const Codec& codec_of(PictureFormat format) { return kCodecs.at(static_cast<std::size_t>(format)); }

PictureFile recognise(ByteView bytes, std::string_view name) {
  if (const std::optional<PictureFormat> format = sniff_picture(bytes)) return {bytes, name, *format};
  throw wrong_kind_of_file(bytes, name, "a JPEG, PNG, WebP, GIF, TIFF, BMP, AVIF or HEIC picture, or a DICOM file");
}

PictureInfo info_of(const PictureFile& file) {
  const PictureHeader header = codec_of(file.format).probe(file);
  return {file.format, upright_size(header.size, header.orientation), header.frames,
          picture_working_bytes(header.size) + header.codec_bytes};
}

auto naming_memory_errors(std::string_view name, const auto& decode) {
  try {
    return decode();
  } catch (const std::bad_alloc&) {
    throw failure("{}: not enough memory to decode it; free some, or scale the picture down", name);
  }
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

PictureInfo probe_picture(ByteView bytes, std::string_view name) { return info_of(recognise(bytes, name)); }

PictureInfo measure_picture(ByteView bytes, std::string_view name) {
  PictureFile file = recognise(bytes, name);
  file.is_limited = false;
  return info_of(file);
}

Image decode_picture(ByteView bytes, std::string_view name) {
  const PictureFile file = recognise(bytes, name);
  const Codec& codec = codec_of(file.format);
  return naming_memory_errors(name, [&] { return codec.decode(file, codec.probe(file)); });
}

void decode_picture_frames(ByteView bytes, std::string_view name, std::span<const std::int64_t> frames,
                           const std::function<void(Image)>& on_frame, const Deadline& deadline) {
  const PictureFile file = recognise(bytes, name);
  if (file.format != PictureFormat::dicom) return on_frame(decode_picture(bytes, name));
  naming_memory_errors(name, [&] { decode_dicom_frames(file, frames, on_frame, deadline); });
}

void PictureFile::refuse_truncated() const {
  throw bad_input("{}: the {} file is truncated ({} bytes are not all of it); copy or download it again", name,
                  format_name(format), bytes.size());
}

void PictureFile::refuse_damaged(std::string_view cause) const {
  cause = cause.substr(0, cause.find_last_not_of(" .\n") + 1);
  throw bad_input("{}: the {} file is damaged ({}); get a new copy, or export it again", name, format_name(format),
                  cause);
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
