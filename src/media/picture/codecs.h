#pragma once

#include <cstdint>
#include <string_view>

#include "media/orientation.h"
#include "media/picture/picture.h"
#include "media/planes.h"

namespace ommat {

// What a codec reads, and the ways in which it may refuse it.
struct PictureFile {
  ByteView bytes;
  std::string_view name;
  PictureFormat format;
  bool is_limited = true;  // false where it is only measured

  [[noreturn]] void refuse_truncated() const;
  [[noreturn]] void refuse_damaged(std::string_view cause) const;
  [[noreturn]] void refuse_unsupported(std::string_view feature) const;

  // Every size that a file declares passes through here before anything is allocated for it.
  Size checked_size(std::int64_t width, std::int64_t height) const;

  // Refuses the file as truncated unless it holds all of these bytes.
  ByteView require(std::uint64_t offset, std::uint64_t count) const {
    if (offset > bytes.size() || count > bytes.size() - offset) refuse_truncated();
    return bytes.subspan(offset, count);
  }
};

struct PictureHeader {
  Size size;  // before the orientation is applied
  Orientation orientation = Orientation::upright;
  int frames = 1;
  std::uint64_t codec_bytes = 0;  // the most that the codec holds beside the Image, if that is more than a few rows

  [[nodiscard]] std::uint64_t pixels() const { return pixels_in(size); }
};

// A decoder is given the header that its own probe returned for the same file.
PictureHeader probe_jpeg(const PictureFile& file);
PictureHeader probe_png(const PictureFile& file);
PictureHeader probe_webp(const PictureFile& file);
PictureHeader probe_gif(const PictureFile& file);
PictureHeader probe_tiff(const PictureFile& file);
PictureHeader probe_bmp(const PictureFile& file);
PictureHeader probe_avif(const PictureFile& file);
PictureHeader probe_heif(const PictureFile& file);
PictureHeader probe_dicom(const PictureFile& file);

Image decode_jpeg(const PictureFile& file, const PictureHeader& header);
Image decode_png(const PictureFile& file, const PictureHeader& header);
Image decode_webp(const PictureFile& file, const PictureHeader& header);
Image decode_gif(const PictureFile& file, const PictureHeader& header);
Image decode_tiff(const PictureFile& file, const PictureHeader& header);
Image decode_bmp(const PictureFile& file, const PictureHeader& header);
Image decode_avif(const PictureFile& file, const PictureHeader& header);
Image decode_heif(const PictureFile& file, const PictureHeader& header);
Image decode_dicom(const PictureFile& file, const PictureHeader& header);

void decode_dicom_frames(const PictureFile& file, std::span<const std::int64_t> frames,
                         const std::function<void(Image)>& on_frame, const Deadline& deadline);

}  // namespace ommat
