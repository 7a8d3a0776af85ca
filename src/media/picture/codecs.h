#pragma once

#include <cstdint>
#include <string_view>

#include "base/byte_source.h"
#include "media/canvas.h"
#include "media/orientation.h"
#include "media/picture/deep.h"
#include "media/picture/picture.h"
#include "media/planes.h"

namespace ommat {

// What a codec reads, and the ways in which it may refuse it.
struct PictureFile {
  ByteView bytes;
  std::string_view name;
  PictureFormat format;
  Look look = Look::viewed;
  bool is_limited = true;  // false where it is only measured
  // For one page of a TIFF, in place of `bytes`.
  const ByteSource* source = nullptr;
  std::uint64_t directory = 0;

  [[nodiscard]] std::uint64_t size() const { return source != nullptr ? source->size() : bytes.size(); }
  // In either form. The part must lie within the file.
  void read(std::uint64_t offset, std::span<std::uint8_t> into) const;

  [[noreturn]] void refuse_truncated() const;
  [[noreturn]] void refuse_damaged(std::string_view cause) const;
  [[noreturn]] void refuse_zero_filled() const;
  [[noreturn]] void refuse_unsupported(std::string_view feature) const;

  // Every size that a file declares passes through here before anything is allocated for it.
  Size checked_size(std::int64_t width, std::int64_t height) const;

  // Refuses the file as truncated unless it holds all of these bytes.
  ByteView require(std::uint64_t offset, std::uint64_t count) const {
    if (!ByteRange{offset, count}.lies_within(bytes.size())) refuse_truncated();
    return bytes.subspan(offset, count);
  }
};

struct PictureHeader {
  Size size;  // before the orientation is applied
  Orientation orientation = Orientation::upright;
  int frames = 1;
  std::uint64_t codec_bytes = 0;  // the most that the codec holds beside the Image, if that is more than a few rows
  ColourSpace colour;
  double pixel_aspect = 1;          // a pixel's width over its height, before the orientation is applied
  std::optional<DeepFormat> deep;   // if so, the codec's patches have wider samples than 8 bits
  bool may_be_transparent = false;  // known only of a PNG
  int reduction = 1;                // `size` is a JPEG's own over this: 1, 2, 4 or 8

  [[nodiscard]] std::uint64_t pixels() const { return pixels_in(size); }

  void set_profile(ByteView profile) {
    colour.has_unreadable_profile = profile.size() > kMaxProfileBytes;
    if (!colour.has_unreadable_profile) colour.icc_profile.assign(profile.begin(), profile.end());
  }
};

bool is_pnm(ByteView bytes);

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
PictureHeader probe_jxl(const PictureFile& file);
PictureHeader probe_pnm(const PictureFile& file);

void decode_jpeg(const PictureFile& file, const PictureHeader& header, PatchSink& sink);
void decode_png(const PictureFile& file, const PictureHeader& header, PatchSink& sink);
void decode_webp(const PictureFile& file, const PictureHeader& header, PatchSink& sink);
void decode_gif(const PictureFile& file, const PictureHeader& header, PatchSink& sink);
void decode_tiff(const PictureFile& file, const PictureHeader& header, PatchSink& sink);
void decode_bmp(const PictureFile& file, const PictureHeader& header, PatchSink& sink);
void decode_avif(const PictureFile& file, const PictureHeader& header, PatchSink& sink);
void decode_heif(const PictureFile& file, const PictureHeader& header, PatchSink& sink);
void decode_jxl(const PictureFile& file, const PictureHeader& header, PatchSink& sink);
void decode_pnm(const PictureFile& file, const PictureHeader& header, PatchSink& sink);

void decode_dicom_frames(const PictureFile& file, const ColourTransform* to_srgb, std::span<const std::int64_t> frames,
                         const std::function<void(Image)>& on_frame, const Deadline& deadline);

}  // namespace ommat
