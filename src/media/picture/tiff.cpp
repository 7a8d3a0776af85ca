#include <algorithm>
#include <cstring>
#include <optional>
#include <string>

#include "base/units.h"
#include "media/canvas.h"
#include "media/picture/codecs.h"
#include "media/picture/tiff_file.h"

namespace ommat {
namespace {

constexpr std::size_t kMaxSamples = 8;
// Tiles are decoded whole, so the part of them that overhangs the picture is work too.
constexpr std::int64_t kMaxOverhangPixels = 64'000'000;

// How the first page is stored. A block is a tile or a strip.
struct TiffPage {
  Size size;
  Size block;
  bool tiled = false;
  bool planar = false;
  std::size_t bits = 0;
  std::size_t samples = 0;
  std::uint16_t photometric = 0;
};

// How a pixel's samples become RGB, RGBA or CMYK.
struct Channels {
  Layout layout = Layout::rgb;
  std::array<std::size_t, 4> sample{};
  std::array<const std::uint16_t*, 4> colour_map{};
  bool inverted = false;
};

Size read_block_size(const PictureFile& file, const TiffFile& tiff, const TiffPage& page) {
  if (!page.tiled) {
    const std::uint32_t height = page.size.height;
    return {page.size.width, static_cast<int>(std::clamp(tiff.tag(TIFFTAG_ROWSPERSTRIP, height), 1U, height))};
  }
  const Size tile =
      file.checked_size(tiff.tag<std::uint32_t>(TIFFTAG_TILEWIDTH), tiff.tag<std::uint32_t>(TIFFTAG_TILELENGTH));
  const auto covered = [](std::int64_t side, std::int64_t step) { return (side + step - 1) / step * step; };
  const std::int64_t pixels = std::int64_t{page.size.width} * page.size.height;
  if (covered(page.size.width, tile.width) * covered(page.size.height, tile.height) - pixels > kMaxOverhangPixels) {
    file.refuse_unsupported("tiles far larger than the picture");
  }
  return tile;
}

TiffPage read_page(const PictureFile& file, const TiffFile& tiff) {
  TiffPage page;
  page.size =
      file.checked_size(tiff.tag<std::uint32_t>(TIFFTAG_IMAGEWIDTH), tiff.tag<std::uint32_t>(TIFFTAG_IMAGELENGTH));
  if (tiff.ran_out()) file.refuse_truncated();
  page.tiled = TIFFIsTiled(tiff.get()) != 0;
  page.block = read_block_size(file, tiff, page);
  page.planar = tiff.tag<std::uint16_t>(TIFFTAG_PLANARCONFIG) == PLANARCONFIG_SEPARATE;
  page.bits = tiff.tag<std::uint16_t>(TIFFTAG_BITSPERSAMPLE, 1);
  page.samples = tiff.tag<std::uint16_t>(TIFFTAG_SAMPLESPERPIXEL, 1);
  page.photometric = tiff.tag<std::uint16_t>(TIFFTAG_PHOTOMETRIC, PHOTOMETRIC_MINISWHITE);

  const auto compression = tiff.tag<std::uint16_t>(TIFFTAG_COMPRESSION, COMPRESSION_NONE);
  const auto numbers = tiff.tag<std::uint16_t>(TIFFTAG_SAMPLEFORMAT, SAMPLEFORMAT_UINT);
  if (TIFFIsCODECConfigured(compression) == 0) file.refuse_unsupported("compression " + std::to_string(compression));
  // Such samples are measurements: nothing says which of them is black and which white.
  if (numbers != SAMPLEFORMAT_UINT && numbers != SAMPLEFORMAT_VOID) {
    file.refuse_unsupported("signed or floating-point samples");
  }
  if (page.bits == 0 || (page.bits > 16 && (page.bits != 32 || page.photometric == PHOTOMETRIC_PALETTE))) {
    file.refuse_unsupported(std::to_string(page.bits) + "-bit samples");
  }
  if (page.samples > kMaxSamples) file.refuse_unsupported(std::to_string(page.samples) + " samples a pixel");
  if (page.photometric == PHOTOMETRIC_YCBCR && compression == COMPRESSION_JPEG && !page.planar) {
    TIFFSetField(tiff.get(), TIFFTAG_JPEGCOLORMODE, JPEGCOLORMODE_RGB);
    page.photometric = PHOTOMETRIC_RGB;
  }
  return page;
}

// What the first sample after the colours makes of them.
Layout alpha_layout(const TiffFile& tiff, const TiffPage& page) {
  if (tiff.has_undeclared_samples() && page.samples == 4) return Layout::rgba;
  std::uint16_t count = 0;
  std::uint16_t* kinds = nullptr;
  if (TIFFGetField(tiff.get(), TIFFTAG_EXTRASAMPLES, &count, &kinds) == 0 || count == 0) return Layout::rgb;
  if (kinds[0] == EXTRASAMPLE_ASSOCALPHA) return Layout::premultiplied_rgba;
  return kinds[0] == EXTRASAMPLE_UNASSALPHA ? Layout::rgba : Layout::rgb;
}

// Nothing, for the colour spaces that are left to libtiff.
std::optional<Channels> read_channels(const PictureFile& file, const TiffFile& tiff, const TiffPage& page) {
  Channels channels;
  std::size_t colours = 1;
  switch (page.photometric) {
    case PHOTOMETRIC_MINISWHITE:
    case PHOTOMETRIC_MINISBLACK:
      channels.inverted = page.photometric == PHOTOMETRIC_MINISWHITE;
      break;
    case PHOTOMETRIC_PALETTE: {
      auto& map = channels.colour_map;
      if (TIFFGetField(tiff.get(), TIFFTAG_COLORMAP, &map[0], &map[1], &map[2]) == 0) {
        file.refuse_damaged("its palette is missing");
      }
      break;
    }
    case PHOTOMETRIC_RGB:
      colours = 3;
      break;
    case PHOTOMETRIC_SEPARATED:
      colours = 4;
      channels.layout = Layout::cmyk;
      break;
    default:
      return std::nullopt;
  }
  if (page.samples < colours) file.refuse_damaged("it has fewer samples than colours");
  if (colours < 4 && page.samples > colours) channels.layout = alpha_layout(tiff, page);
  channels.sample = colours == 1 ? std::array<std::size_t, 4>{0, 0, 0, 1} : std::array<std::size_t, 4>{0, 1, 2, 3};
  return channels;
}

// libtiff has put 16- and 32-bit samples in this machine's byte order; other widths are a stream of bits.
std::uint32_t sample_at(const std::uint8_t* row, std::size_t index, std::size_t bits) {
  const auto whole = [&](auto value) {
    std::memcpy(&value, row + index * sizeof value, sizeof value);
    return value;
  };
  if (bits == 8) return row[index];
  if (bits == 16) return whole(std::uint16_t{});
  if (bits == 32) return whole(std::uint32_t{});
  std::uint32_t value = 0;
  for (std::size_t bit = index * bits; bit < (index + 1) * bits; ++bit) {
    value = value << 1 | ((row[bit / 8] >> (7 - bit % 8)) & 1);
  }
  return value;
}

std::uint8_t to_8_bits(std::uint32_t value, std::size_t bits) {
  return static_cast<std::uint8_t>(bits >= 8 ? value >> (bits - 8) : value * 255 / ((1U << bits) - 1));
}

// The samples of a pixel lie `plane_bytes` apart if the page is planar, and side by side otherwise.
void unpack_row(const TiffPage& page, const Channels& channels, const std::uint8_t* in, std::size_t plane_bytes,
                std::size_t width, std::uint8_t* out) {
  const std::size_t count = bytes_per_pixel(channels.layout);
  const std::size_t step = page.planar ? 1 : page.samples;
  const std::size_t bits = page.bits;
  for (std::size_t channel = 0; channel < count; ++channel) {
    const std::uint8_t* plane = in + (page.planar ? channels.sample[channel] * plane_bytes : 0);
    const std::size_t first = page.planar ? 0 : channels.sample[channel];
    const std::uint16_t* map = channels.colour_map[channel];
    const std::uint8_t flip = channels.inverted && channel < 3 ? 0xFF : 0;
    for (std::size_t x = 0; x < width; ++x) {
      const std::uint32_t value = sample_at(plane, first + x * step, bits);
      out[x * count + channel] = map != nullptr ? to_8_bits(map[value], 16) : to_8_bits(value, bits) ^ flip;
    }
  }
}

void read_block(const TiffFile& tiff, const TiffPage& page, int x, int y, std::uint16_t plane, std::uint8_t* out,
                std::size_t bytes) {
  TIFF* handle = tiff.get();
  const auto wanted = static_cast<tmsize_t>(bytes);
  const tmsize_t read = page.tiled ? TIFFReadEncodedTile(handle, TIFFComputeTile(handle, x, y, 0, plane), out, wanted)
                                   : TIFFReadEncodedStrip(handle, TIFFComputeStrip(handle, y, plane), out, wanted);
  if (read != wanted || tiff.ran_out()) tiff.refuse();
}

void draw_blocks(const TiffFile& tiff, const TiffPage& page, const Channels& channels, Canvas& canvas) {
  const std::size_t count = bytes_per_pixel(channels.layout);
  const auto planes = static_cast<std::uint16_t>(page.planar ? channels.sample[count - 1] + 1 : 1);
  const std::size_t stride = (page.block.width * (page.planar ? 1 : page.samples) * page.bits + 7) / 8;
  const std::size_t plane_bytes = stride * page.block.height;
  const LazyBuffer block(plane_bytes * planes);
  Bytes row(count * page.block.width);

  for (int top = 0; top < page.size.height; top += page.block.height) {
    const int rows = std::min(page.block.height, page.size.height - top);
    for (int left = 0; left < page.size.width; left += page.block.width) {
      const int width = std::min(page.block.width, page.size.width - left);
      for (std::uint16_t plane = 0; plane < planes; ++plane) {
        read_block(tiff, page, left, top, plane, block.data() + plane * plane_bytes,
                   page.tiled ? plane_bytes : stride * rows);
      }
      for (int y = 0; y < rows; ++y) {
        unpack_row(page, channels, block.data() + y * stride, plane_bytes, width, row.data());
        canvas.draw(left, top + y, {row.data(), {width, 1}, row.size(), channels.layout});
      }
    }
  }
}

// YCbCr, old-style JPEG and CIELAB.
void draw_through_libtiff(const PictureFile& file, const TiffFile& tiff, const TiffPage& page, Canvas& canvas) {
  std::array<char, 1024> message{};
  TIFFRGBAImage reader;
  if (TIFFRGBAImageBegin(&reader, tiff.get(), /*stop=*/1, message.data()) == 0) {
    file.refuse_unsupported("colour space " + std::to_string(page.photometric) + " in this form");
  }
  const Owned<TIFFRGBAImage, TIFFRGBAImageEnd> release(&reader);
  reader.req_orientation = reader.orientation;  // as stored: the canvas does the turning

  const std::size_t stride = sizeof(std::uint32_t) * page.size.width;
  const LazyBuffer pixels(stride * page.size.height);
  auto* raster = reinterpret_cast<std::uint32_t*>(pixels.data());
  if (TIFFRGBAImageGet(&reader, raster, page.size.width, page.size.height) == 0 || tiff.ran_out()) tiff.refuse();
  canvas.draw(0, 0, {pixels.data(), page.size, stride, Layout::premultiplied_rgba});
}

}  // namespace

PictureHeader probe_tiff(const PictureFile& file) {
  const TiffFile tiff(file);
  const TiffPage page = read_page(file, tiff);
  const int pages = std::max(static_cast<int>(TIFFNumberOfDirectories(tiff.get())), 1);
  if (tiff.ran_out()) file.refuse_truncated();
  PictureHeader header{page.size, orientation_from_tag(tiff.tag<std::uint16_t>(TIFFTAG_ORIENTATION)), pages};
  // A block as stored and as decoded. Codecs other than the classic ones may keep two more bytes a sample, or a window.
  const auto compression = tiff.tag<std::uint16_t>(TIFFTAG_COMPRESSION, COMPRESSION_NONE);
  const bool streams =
      compression <= COMPRESSION_LZW || compression == COMPRESSION_ADOBE_DEFLATE || compression == COMPRESSION_PACKBITS;
  const std::uint64_t block = pixels_in(page.block) * page.samples * divide_up(page.bits, 8);
  header.codec_bytes = file.bytes.size() + block * (streams ? 1 : 3);
  if (page.photometric > PHOTOMETRIC_PALETTE && page.photometric != PHOTOMETRIC_SEPARATED)
    header.codec_bytes += 4 * header.pixels();
  return header;
}

Image decode_tiff(const PictureFile& file, const PictureHeader& header) {
  const TiffFile tiff(file);
  const TiffPage page = read_page(file, tiff);
  Canvas canvas(header.size, header.orientation);
  if (const std::optional<Channels> channels = read_channels(file, tiff, page)) {
    draw_blocks(tiff, page, *channels, canvas);
  } else {
    draw_through_libtiff(file, tiff, page, canvas);
  }
  return canvas.finish();
}

}  // namespace ommat
