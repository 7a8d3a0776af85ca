#include <webp/decode.h>
#include <webp/demux.h>

#include "base/byte_order.h"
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

// Empty if there is none.
ByteView chunk_of(const WebPDemuxer* demuxer, const char* type) {
  WebPChunkIterator found;
  if (WebPDemuxGetChunk(demuxer, type, 1, &found) == 0) return {};
  const Owned<WebPChunkIterator, WebPDemuxReleaseChunkIterator> release(&found);
  return {found.chunk.bytes, found.chunk.size};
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
  const std::size_t stride = samples_per_pixel(layout) * frame.width;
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
  header.orientation = exif_orientation(chunk_of(demuxer.get(), "EXIF"));
  header.set_profile(chunk_of(demuxer.get(), "ICCP"));
  return header;
}

void decode_webp(const PictureFile& file, const PictureHeader& header, PatchSink& sink) {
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
  if (std::uint8_t* pixels = sink.buffer_for(size, layout)) return decode_frame(file, frame, layout, pixels);

  const std::size_t stride = samples_per_pixel(layout) * size.width;
  const LazyBuffer pixels(stride * size.height);
  decode_frame(file, frame, layout, pixels.data());
  // An animation starts from transparent black.
  if (size != header.size && layout == Layout::rgba) {
    const Bytes background(samples_per_pixel(layout) * header.size.width);
    sink.draw(0, 0, {background.data(), header.size, /*stride=*/0, layout});
  }
  sink.draw(frame.x_offset, frame.y_offset, {pixels.data(), size, stride, layout});
}

}  // namespace ommat
