#include <webp/decode.h>
#include <webp/demux.h>

#include "media/byte_order.h"
#include "media/canvas.h"
#include "media/memory.h"
#include "media/picture/codecs.h"
#include "media/zero_fill.h"

namespace ommat {
namespace {

using WebpChunks = Owned<WebPDemuxer, WebPDemuxDelete>;

WebpChunks demux(const PictureFile& file) {
  const WebPData data{file.bytes.data(), file.bytes.size()};
  WebpChunks demuxer(WebPDemux(&data));
  if (!demuxer) file.refuse_damaged("its chunks do not fit together");
  return demuxer;
}

void check(const PictureFile& file, VP8StatusCode status) {
  if (status == VP8_STATUS_OUT_OF_MEMORY) throw std::bad_alloc();
  if (status == VP8_STATUS_NOT_ENOUGH_DATA) file.refuse_truncated();
  if (status != VP8_STATUS_OK) file.refuse_damaged("its compressed data is invalid");
}

WebPBitstreamFeatures read_features(const PictureFile& file) {
  WebPBitstreamFeatures features{};
  check(file, WebPGetFeatures(file.bytes.data(), file.bytes.size(), &features));
  return features;
}

// Zeros are valid data, and a flat picture has runs of them. But an encoder writes no more than is needed, so a frame
// that is complete without its last bytes was not read as it was written.
void check_for_zero_fill(const PictureFile& file, const WebPIterator& frame) {
  constexpr std::size_t kZeroRun = 32;
  const ByteView data(frame.fragment.bytes, frame.fragment.size);
  if (!has_zero_run(data, kZeroRun)) return;
  const Owned<WebPIDecoder, WebPIDelete> decoder(allocated(WebPINewDecoder(nullptr)));
  if (WebPIUpdate(decoder.get(), data.data(), data.size() - kZeroRun / 2) == VP8_STATUS_OK) file.refuse_zero_filled();
}

void decode_frame(const PictureFile& file, const WebPIterator& frame, Layout layout, std::uint8_t* out) {
  WebPDecoderConfig config;
  if (WebPInitDecoderConfig(&config) == 0) file.refuse_unsupported("this version of libwebp");
  const std::size_t stride = bytes_per_pixel(layout) * frame.width;
  config.output.colorspace = layout == Layout::rgba ? MODE_RGBA : MODE_RGB;
  config.output.is_external_memory = 1;
  config.output.u.RGBA = {out, static_cast<int>(stride), stride * frame.height};
  check(file, WebPDecode(frame.fragment.bytes, frame.fragment.size, &config));
}

}  // namespace

PictureHeader probe_webp(const PictureFile& file) {
  // libwebp calls the largest canvases invalid, without their size.
  if (as_text(file.require(12, 4)) == "VP8X") {
    file.checked_size(little_endian(file.require(24, 3)) + 1, little_endian(file.require(27, 3)) + 1);
  }
  const WebPBitstreamFeatures features = read_features(file);
  PictureHeader header{file.checked_size(features.width, features.height)};
  file.require(8, little_endian(file.require(4, 4)));

  const WebpChunks demuxer = demux(file);
  // Lossless data is decoded whole, at four bytes a pixel, and so may be the alpha of a lossy picture.
  constexpr int kLossy = 1;
  header.codec_bytes = header.pixels() * (features.format == kLossy && features.has_alpha == 0 ? 3 : 10);
  header.frames = static_cast<int>(WebPDemuxGetI(demuxer.get(), WEBP_FF_FRAME_COUNT));
  WebPChunkIterator exif;
  if (WebPDemuxGetChunk(demuxer.get(), "EXIF", 1, &exif) != 0) {
    header.orientation = exif_orientation({exif.chunk.bytes, exif.chunk.size});
    WebPDemuxReleaseChunkIterator(&exif);
  }
  WebPChunkIterator profile;
  if (WebPDemuxGetChunk(demuxer.get(), "ICCP", 1, &profile) != 0) {
    header.set_profile({profile.chunk.bytes, profile.chunk.size});
    WebPDemuxReleaseChunkIterator(&profile);
  }
  return header;
}

Image decode_webp(const PictureFile& file, const PictureHeader& header) {
  const WebpChunks demuxer = demux(file);
  WebPIterator frame;
  if (WebPDemuxGetFrame(demuxer.get(), 1, &frame) == 0) file.refuse_damaged("it holds no frame");
  const Owned<WebPIterator, WebPDemuxReleaseIterator> release(&frame);
  if (frame.x_offset + frame.width > header.size.width || frame.y_offset + frame.height > header.size.height) {
    file.refuse_damaged("its first frame lies outside the canvas");
  }

  check_for_zero_fill(file, frame);

  const Size size{frame.width, frame.height};
  const Layout layout = read_features(file).has_alpha != 0 ? Layout::rgba : Layout::rgb;
  if (layout == Layout::rgb && size == header.size && header.orientation == Orientation::upright &&
      header.to_srgb == nullptr) {
    Image image(size);
    decode_frame(file, frame, layout, image.pixels.data());
    return image;
  }

  const std::size_t stride = bytes_per_pixel(layout) * size.width;
  const LazyBuffer pixels(stride * size.height);
  decode_frame(file, frame, layout, pixels.data());
  Canvas canvas = canvas_for(header);
  // An animation starts from transparent black.
  if (size != header.size) canvas.fill(layout == Layout::rgba ? kWhite : kBlack);
  canvas.draw(frame.x_offset, frame.y_offset, {pixels.data(), size, stride, layout});
  return canvas.finish();
}

}  // namespace ommat
