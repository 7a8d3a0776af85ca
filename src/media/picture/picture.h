#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string_view>
#include <vector>

#include "base/bytes.h"
#include "base/image.h"
#include "media/deadline.h"

namespace ommat {

enum class PictureFormat { jpeg, png, webp, gif, tiff, bmp, avif, heic, dicom, jxl, pnm };

enum class Look {
  viewed,  // as a viewer shows it: in sRGB, with square pixels, and scaled if it could not be seen otherwise
  stored,  // the file's own numbers in 8 bits, as Pillow gives them to a training loader
};

inline constexpr std::int64_t kMaxPicturePixels = 200'000'000;
inline constexpr int kMaxPictureSide = 65'535;

struct PictureInfo {
  PictureFormat format;
  Size size;  // upright, with square pixels
  int frames;
  // An upper bound on what decoding holds at its peak, with one resulting Image and without the file itself.
  std::uint64_t working_bytes = 0;
  bool is_deep_grey = false;  // one channel of more than 8 bits, as a depth map has

  // How many frames a model sees: all of a DICOM file, and the first of an animation.
  [[nodiscard]] int shown_frames() const { return format == PictureFormat::dicom ? frames : 1; }
};

// "JPEG", "WebP".
std::string_view format_name(PictureFormat format);

// Throws if a picture of this size is over the limits.
void check_picture_size(std::string_view name, std::int64_t width, std::int64_t height);

// The working_bytes of a picture of this size, without what its codec holds.
std::uint64_t picture_working_bytes(Size size);

// Reads headers only, and enforces the limits. `name` says in an error whose bytes they are.
PictureInfo probe_picture(ByteView bytes, std::string_view name, Look look = Look::viewed);

// The same for a picture of any size, as it is stored, which is to be measured and never decoded.
PictureInfo measure_picture(ByteView bytes, std::string_view name);

// The first frame or primary image: upright, in 8 bits and laid on white. Its size is the one that the probe gives.
// Whatever had to be converted, scaled or left out raises a notice.
Image decode_picture(ByteView bytes, std::string_view name, Look look = Look::viewed);

// The same for a picture that is about to be shrunk. A JPEG comes at a half, a quarter or an eighth of its size, which
// is quicker, if both sides divide evenly and keep `least_side` pixels.
Image decode_reduced_picture(ByteView bytes, std::string_view name, int least_side);

// The numbers of a picture that is_deep_grey, row after row as they are stored.
std::vector<float> decode_grey_samples(ByteView bytes, std::string_view name);

// Whether a program that knows only the common formats, and nothing of colour spaces, would see what we do.
bool needs_no_conversion(ByteView bytes, std::string_view name);

// Some of the shown frames, which count from 0, in turn. The deadline is checked between frames.
void decode_picture_frames(ByteView bytes, std::string_view name, std::span<const std::int64_t> frames,
                           const std::function<void(Image)>& on_frame, const Deadline& deadline = {});

}  // namespace ommat
