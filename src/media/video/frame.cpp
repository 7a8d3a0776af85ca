#include "media/video/frame.h"

#include <algorithm>
#include <array>
#include <list>
#include <vector>

#include "base/error.h"
#include "base/notice.h"
#include "base/units.h"
#include "media/canvas.h"
#include "media/colour/transform.h"
#include "media/planes.h"
#include "media/video/ffmpeg.h"
#include "media/video/frame_memory.h"
#include "media/video/track.h"

namespace ommat {
namespace {

// swscale writes whole vectors of this many pixels, even past a row's end.
constexpr std::size_t kScalerStep = 16;
constexpr std::size_t kScalersKept = 4;
constexpr int kRowAlignment = 32;
constexpr std::size_t kMaxVideoProfileBytes = 256 * kKiB;  // no header tells of it, so no budget has room for more

struct Conversion {
  Size from;
  AVPixelFormat stored;
  AVColorSpace matrix;
  bool is_full_range;
  AVChromaLocation siting;
  Size to;
  AVPixelFormat wanted;

  bool operator==(const Conversion&) const = default;
};

// A scaler costs as much to set up as many frames do to convert, so each thread keeps its last few.
SwsContext* scaler_for(const Conversion& conversion) {
  thread_local std::list<std::pair<Conversion, Owned<SwsContext, sws_freeContext>>> scalers;
  for (auto known = scalers.begin(); known != scalers.end(); ++known) {
    if (known->first != conversion) continue;
    scalers.splice(scalers.begin(), scalers, known);
    return known->second.get();
  }
  Owned<SwsContext, sws_freeContext> scaler(allocated(sws_alloc_context()));
  mute(*scaler);
  scaler->flags = SWS_BILINEAR;
  scaler->src_w = conversion.from.width;
  scaler->src_h = conversion.from.height;
  scaler->src_format = conversion.stored;
  scaler->src_range = conversion.is_full_range ? 1 : 0;
  const AVPixFmtDescriptor& stored = *av_pix_fmt_desc_get(conversion.stored);
  if (int x = 0, y = 0; av_chroma_location_enum_to_pos(&x, &y, conversion.siting) == 0) {
    if (stored.log2_chroma_w == 1) scaler->src_h_chr_pos = x;
    if (stored.log2_chroma_h == 1) scaler->src_v_chr_pos = y;
  }
  scaler->dst_w = conversion.to.width;
  scaler->dst_h = conversion.to.height;
  scaler->dst_format = conversion.wanted;
  if (sws_init_context(scaler.get(), nullptr, nullptr) < 0) {
    throw bad_input("a video frame of {}x{} cannot be scaled to {}x{}; choose a size nearer to its own",
                    conversion.from.width, conversion.from.height, conversion.to.width, conversion.to.height);
  }
  constexpr int kUnchanged = 1 << 16;  // contrast and saturation
  const int* matrix = sws_getCoefficients(conversion.matrix);
  sws_setColorspaceDetails(scaler.get(), matrix, conversion.is_full_range ? 1 : 0, matrix, 1, 0, kUnchanged,
                           kUnchanged);
  if (scalers.size() == kScalersKept) scalers.pop_back();
  return scalers.emplace_front(conversion, std::move(scaler)).second.get();
}

AVPixelFormat format_of(const AVFrame& frame) { return static_cast<AVPixelFormat>(frame.format); }
bool has_alpha_plane(const AVFrame& frame) {
  return (av_pix_fmt_desc_get(format_of(frame))->flags & AV_PIX_FMT_FLAG_ALPHA) != 0;
}

void convert_frame(const AVFrame& frame, Size size, AVPixelFormat format, const std::array<std::uint8_t*, 4>& planes,
                   std::size_t stride) {
  SwsContext* scaler = scaler_for({{frame.width, frame.height},
                                   format_of(frame),
                                   frame.colorspace,
                                   frame.color_range == AVCOL_RANGE_JPEG,
                                   frame.chroma_location,
                                   size,
                                   format});
  std::array<int, 4> strides{};
  strides.fill(static_cast<int>(stride));
  if (sws_scale(scaler, frame.data, frame.linesize, 0, frame.height, planes.data(), strides.data()) < 0) {
    throw failure("a video frame could not be turned into RGB; convert the video to 8-bit H.264");
  }
}

// Rows with room for swscale's whole vectors.
struct ScaledRows {
  ScaledRows(const AVFrame& frame, Size size, AVPixelFormat format, std::size_t pixel_bytes)
      : stride(round_up(static_cast<std::size_t>(size.width), 2 * kScalerStep) * pixel_bytes),
        memory(allocated(av_malloc(stride * (static_cast<std::size_t>(size.height) + 1)))) {
    convert_frame(frame, size, format, {row(0)}, stride);
  }

  [[nodiscard]] std::uint8_t* row(int y) const {
    return static_cast<std::uint8_t*>(memory.get()) + static_cast<std::size_t>(y) * stride;
  }

  std::size_t stride;
  Owned<void, av_free> memory;
};

// Players show the primaries and curves of SD and HD television as sRGB, and so do the models' processors.
ColourSpace colour_space_of(const AVFrame& frame, ColourCodes declared) {
  const ColourCodes codes{frame.color_primaries == AVCOL_PRI_UNSPECIFIED ? declared.primaries : frame.color_primaries,
                          frame.color_trc == AVCOL_TRC_UNSPECIFIED ? declared.transfer : frame.color_trc};
  constexpr std::array kWideGamuts{AVCOL_PRI_BT2020, AVCOL_PRI_SMPTE431, AVCOL_PRI_SMPTE432};
  ColourSpace space;
  if (codes.is_hdr() || codes.transfer == AVCOL_TRC_LINEAR || std::ranges::count(kWideGamuts, codes.primaries) > 0) {
    space.codes = codes;
  }
  if (const AVFrameSideData* profile = av_frame_get_side_data(&frame, AV_FRAME_DATA_ICC_PROFILE)) {
    space.has_unreadable_profile = profile->size > kMaxVideoProfileBytes;
    if (!space.has_unreadable_profile) space.icc_profile.assign(profile->data, profile->data + profile->size);
  }
  return space;
}

// HDR keeps its light in fine steps, so it stays in 16 bits until it has been mapped.
Image tone_mapped(const AVFrame& frame, Size stored, Orientation orientation, const ColourTransform& to_srgb) {
  const ScaledRows rows(frame, stored, AV_PIX_FMT_RGB48, Image::kChannels * sizeof(std::uint16_t));
  const std::size_t samples = static_cast<std::size_t>(stored.width) * Image::kChannels;
  Bytes mapped(samples);
  for (int y = 0; y < stored.height; ++y) {
    to_srgb.apply(std::span(reinterpret_cast<const std::uint16_t*>(rows.row(y)), samples), mapped.data());
    std::ranges::copy(mapped, rows.row(y));
  }
  Canvas canvas(stored, orientation);
  canvas.draw(0, 0, {rows.row(0), stored, rows.stride, Layout::rgb});
  return canvas.finish();
}

void check_frame_buffer(Size size, std::size_t channels, std::size_t capacity) {
  if (size.width < 1 || size.height < 1 || std::max(size.width, size.height) > kMaxVideoSide ||
      pixels_in(size) * channels != capacity) {
    throw bad_input("a video frame of {}x{} does not fit {} values; give each side from 1 to {} pixels", size.width,
                    size.height, capacity, kMaxVideoSide);
  }
}

}  // namespace

VideoFrame::VideoFrame() : frame_(allocated(av_frame_alloc())) {}
VideoFrame::~VideoFrame() { av_frame_free(&frame_); }

void VideoFrame::set_track(const VideoTrack& track) {
  size_ = track.size;
  orientation_ = track.orientation;
  pixel_aspect_ = track.pixel_aspect;
  colour_ = {track.parameters->color_primaries, track.parameters->color_trc};
}

void VideoFrame::write_rgb(std::span<std::uint8_t> into, PixelOrder order, std::optional<Size> resized) const {
  const Size size = resized.value_or(size_);
  check_frame_buffer(size, Image::kChannels, into.size());
  if (write_directly(into.data(), order, size)) return;
  const Image whole = converted(size, /*to_srgb=*/nullptr);
  if (order == PixelOrder::planar) {
    split_channels(whole, into.data());
  } else {
    std::ranges::copy(whole.pixels, into.begin());
  }
}

bool VideoFrame::write_directly(std::uint8_t* into, PixelOrder order, Size size) const {
  const auto width = static_cast<std::size_t>(size.width);
  if (orientation_ != Orientation::upright || width % kScalerStep != 0 || has_alpha_plane(*frame_)) return false;
  if (order == PixelOrder::interleaved) {
    convert_frame(*frame_, size, AV_PIX_FMT_RGB24, {into}, width * Image::kChannels);
    return true;
  }
  // Elsewhere swscale smooths the colour of planar pixels, which would then differ from interleaved ones.
  if (format_of(*frame_) != AV_PIX_FMT_YUV420P || size != Size{frame_->width, frame_->height} || size.height % 2 != 0) {
    return false;
  }
  convert_frame(*frame_, size, AV_PIX_FMT_GBRP, {into + pixels_in(size), into + 2 * pixels_in(size), into}, width);
  return true;
}

Image VideoFrame::image(std::optional<Size> stretched) const {
  const Size stored{frame_->width, frame_->height};
  const Size own = shown_size(stored, orientation_, pixel_aspect_, av_q2d(frame_->sample_aspect_ratio));
  if (own != upright_size(stored, orientation_)) raise_notice("videos whose pixels are not square were stretched");
  if (stretched.value_or(own) != own) raise_notice("videos whose frames change size were scaled to their largest");
  const Size size = stretched.value_or(own);
  const ColourSpace space = colour_space_of(*frame_, colour_);
  const bool is_deep = space.codes.is_hdr() && !has_alpha_plane(*frame_);
  const std::unique_ptr<const ColourTransform> to_srgb = transform_to_srgb(space, is_deep);
  if (to_srgb && is_deep) return tone_mapped(*frame_, upright_size(size, orientation_), orientation_, *to_srgb);
  return converted(size, to_srgb.get());
}

Image VideoFrame::converted(Size size, const ColourTransform* to_srgb) const {
  const Size stored = upright_size(size, orientation_);
  const Layout layout = has_alpha_plane(*frame_) ? Layout::rgba : Layout::rgb;
  const ScaledRows rows(*frame_, stored, layout == Layout::rgba ? AV_PIX_FMT_RGBA : AV_PIX_FMT_RGB24,
                        samples_per_pixel(layout));
  Canvas canvas(stored, orientation_, to_srgb);
  canvas.draw(0, 0, {rows.row(0), stored, rows.stride, layout});
  return canvas.finish();
}

int VideoFrame::sample_bits() const { return av_pix_fmt_desc_get(format_of(*frame_))->comp[0].depth; }

void VideoFrame::write_grey(std::span<std::uint16_t> into, std::optional<Size> resized) const {
  const Size size = resized.value_or(size_);
  check_frame_buffer(size, 1, into.size());
  const bool from_right = starts_at_right(orientation_);
  const bool from_bottom = starts_at_bottom(orientation_);
  const Size full = upright_size({frame_->width, frame_->height}, orientation_);
  const std::ptrdiff_t sample_bytes = av_pix_fmt_desc_get(format_of(*frame_))->comp[0].step;

  // How far into the plane each upright column, or row, lies.
  const auto offsets = [](int count, int length, bool is_reversed, std::ptrdiff_t step) {
    std::vector<std::ptrdiff_t> all(static_cast<std::size_t>(count));
    for (std::ptrdiff_t i = 0; i < count; ++i) {
      const std::ptrdiff_t nearest = (2 * i + 1) * length / (std::ptrdiff_t{2} * count);
      all[static_cast<std::size_t>(i)] = (is_reversed ? length - 1 - nearest : nearest) * step;
    }
    return all;
  };
  const bool swaps = swaps_axes(orientation_);
  const auto columns = offsets(size.width, full.width, from_right, swaps ? frame_->linesize[0] : sample_bytes);
  std::uint16_t* out = into.data();
  for (const std::ptrdiff_t row :
       offsets(size.height, full.height, from_bottom, swaps ? sample_bytes : frame_->linesize[0])) {
    for (const std::ptrdiff_t column : columns) {
      const std::uint8_t* sample = frame_->data[0] + row + column;
      *out++ = static_cast<std::uint16_t>(sample_bytes == 1 ? sample[0] : sample[0] | sample[1] << 8);
    }
  }
}

std::unique_ptr<const VideoFrame> VideoFrame::keep() const {
  auto kept = std::make_unique<VideoFrame>();
  AVFrame& copy = kept->raw();
  copy.width = frame_->width;
  copy.height = frame_->height;
  copy.format = frame_->format;
  copy.colorspace = frame_->colorspace;
  copy.color_range = frame_->color_range;
  copy.chroma_location = frame_->chroma_location;
  copy.color_primaries = frame_->color_primaries;
  copy.color_trc = frame_->color_trc;
  copy.sample_aspect_ratio = frame_->sample_aspect_ratio;
  copy.buf[0] = frame_memory(kept_bytes());
  if (av_image_fill_arrays(copy.data, copy.linesize, copy.buf[0]->data, format_of(copy), copy.width, copy.height,
                           kRowAlignment) < 0 ||
      av_frame_copy(&copy, frame_) < 0) {
    throw std::bad_alloc();
  }
  kept->size_ = size_;
  kept->orientation_ = orientation_;
  kept->pixel_aspect_ = pixel_aspect_;
  kept->colour_ = colour_;
  return kept;
}

std::size_t VideoFrame::kept_bytes() const {
  constexpr std::size_t kRowsAtOnce = 32;  // FFmpeg's code may read rows up to a multiple of this
  const auto rows = static_cast<int>(round_up(static_cast<std::size_t>(frame_->height), kRowsAtOnce));
  const int pixels = av_image_get_buffer_size(format_of(*frame_), frame_->width, rows, kRowAlignment);
  return kKiB + static_cast<std::size_t>(std::max(pixels, 0));
}

}  // namespace ommat
