#include <algorithm>
#include <bit>
#include <cfloat>
#include <cmath>
#include <cstring>
#include <optional>
#include <string>
#include <vector>

#include "base/units.h"
#include "media/picture/codecs.h"
#include "media/picture/tiff_file.h"
#include "media/picture/tiff_pages.h"

namespace ommat {
namespace {

constexpr std::size_t kMaxSamples = 8;
// Tiles are decoded whole, so the part of them that overhangs the picture is work too.
constexpr std::size_t kMaxOverhangPixels = 64'000'000;

// How a page is stored. A block is a tile or a strip.
struct TiffPage {
  Size size;
  Size block;
  bool tiled = false;
  bool planar = false;
  std::size_t bits = 0;
  std::size_t samples = 0;
  std::uint16_t photometric = 0;
  std::uint16_t numbers = SAMPLEFORMAT_UINT;

  [[nodiscard]] bool is_unsigned() const { return numbers == SAMPLEFORMAT_UINT || numbers == SAMPLEFORMAT_VOID; }
  [[nodiscard]] bool has_plain_colours() const {
    return photometric <= PHOTOMETRIC_RGB || photometric == PHOTOMETRIC_SEPARATED;
  }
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
  const std::size_t covered = round_up(page.size.width, tile.width) * round_up(page.size.height, tile.height);
  if (covered - pixels_in(page.size) > kMaxOverhangPixels) file.refuse_unsupported("tiles far larger than the picture");
  return tile;
}

TiffPage read_page(const PictureFile& file, const TiffFile& tiff) {
  TiffPage page;
  page.size =
      file.checked_size(tiff.tag<std::uint32_t>(TIFFTAG_IMAGEWIDTH), tiff.tag<std::uint32_t>(TIFFTAG_IMAGELENGTH));
  if (tiff.ran_out()) tiff.refuse();
  page.tiled = TIFFIsTiled(tiff.get()) != 0;
  page.block = read_block_size(file, tiff, page);
  page.planar = tiff.tag<std::uint16_t>(TIFFTAG_PLANARCONFIG) == PLANARCONFIG_SEPARATE;
  page.bits = tiff.tag<std::uint16_t>(TIFFTAG_BITSPERSAMPLE, 1);
  page.samples = tiff.tag<std::uint16_t>(TIFFTAG_SAMPLESPERPIXEL, 1);
  page.photometric = tiff.tag<std::uint16_t>(TIFFTAG_PHOTOMETRIC, PHOTOMETRIC_MINISWHITE);

  const auto compression = tiff.tag<std::uint16_t>(TIFFTAG_COMPRESSION, COMPRESSION_NONE);
  page.numbers = tiff.tag<std::uint16_t>(TIFFTAG_SAMPLEFORMAT, SAMPLEFORMAT_UINT);
  if (TIFFIsCODECConfigured(compression) == 0) file.refuse_unsupported("compression " + std::to_string(compression));
  const bool is_floating = page.numbers == SAMPLEFORMAT_IEEEFP;
  if (!page.is_unsigned() && page.numbers != SAMPLEFORMAT_INT && !is_floating)
    file.refuse_unsupported("complex samples");
  if (!page.is_unsigned() && !page.has_plain_colours()) file.refuse_unsupported("signed samples in this colour space");
  const bool is_wide =
      page.bits == 16 || (page.bits == 32 && page.has_plain_colours()) || (page.bits == 64 && is_floating);
  const bool is_narrow = page.is_unsigned() ? page.bits > 0 && page.bits < 16 : page.bits == 8 && !is_floating;
  if (!is_wide && !is_narrow) {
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

double half_float(std::uint32_t bits) {
  const int exponent = static_cast<int>(bits >> 10 & 31);
  const double fraction = bits & 1023;
  if (exponent == 31) return std::nan("");
  const double size = exponent == 0 ? std::ldexp(fraction, -24) : std::ldexp(1024 + fraction, exponent - 25);
  return (bits & 0x8000) != 0 ? -size : size;
}

double number_at(const TiffPage& page, const std::uint8_t* row, std::size_t index) {
  if (double wide = 0; page.bits == 64) {
    std::memcpy(&wide, row + index * sizeof wide, sizeof wide);
    return wide;
  }
  const std::uint32_t bits = sample_at(row, index, page.bits);
  if (page.numbers == SAMPLEFORMAT_IEEEFP) return page.bits == 16 ? half_float(bits) : std::bit_cast<float>(bits);
  const bool is_negative = !page.is_unsigned() && bits >> (page.bits - 1) != 0;
  return is_negative ? bits - std::ldexp(1, static_cast<int>(page.bits)) : bits;
}

// Draws each row of each block, in the channels' layout. `read` makes one of its samples from a stored row, the
// sample's index in that, and its channel.
template <typename Sample>
void draw_blocks(TiffFile& tiff, const TiffPage& page, const Channels& channels, const auto& read, PatchSink& sink) {
  const std::size_t count = samples_per_pixel(channels.layout);
  const auto planes = static_cast<std::uint16_t>(page.planar ? channels.sample[count - 1] + 1 : 1);
  const std::size_t step = page.planar ? 1 : page.samples;
  const std::size_t stride = (page.block.width * step * page.bits + 7) / 8;
  const std::size_t plane_bytes = stride * page.block.height;
  const LazyBuffer block(plane_bytes * planes);
  std::vector<Sample> row;

  const auto unpack_row = [&](const std::uint8_t* in, std::size_t width) {
    row.resize(count * width);
    for (std::size_t channel = 0; channel < count; ++channel) {
      const std::uint8_t* plane = in + (page.planar ? channels.sample[channel] * plane_bytes : 0);
      const std::size_t first = page.planar ? 0 : channels.sample[channel];
      for (std::size_t x = 0; x < width; ++x) row[x * count + channel] = read(plane, first + x * step, channel);
    }
  };
  for (int top = 0; top < page.size.height; top += page.block.height) {
    const int rows = std::min(page.block.height, page.size.height - top);
    for (int left = 0; left < page.size.width; left += page.block.width) {
      for (std::uint16_t plane = 0; plane < planes; ++plane) {
        tiff.read_block(
            page.tiled ? TIFFComputeTile(tiff.get(), left, top, 0, plane) : TIFFComputeStrip(tiff.get(), top, plane),
            {block.data() + plane * plane_bytes, page.tiled ? plane_bytes : stride * rows});
      }
      for (int y = 0; y < rows; ++y) {
        unpack_row(block.data() + y * stride, std::min(page.block.width, page.size.width - left));
        sink.draw(left, top + y, row_patch(row, channels.layout));
      }
    }
  }
}

std::optional<DeepFormat> deep_format(const TiffFile& tiff, const TiffPage& page) {
  if (!page.has_plain_colours() || (page.is_unsigned() && page.bits < 16)) return std::nullopt;
  const bool is_floating = page.numbers == SAMPLEFORMAT_IEEEFP;
  std::optional<double> no_data = tiff.no_data();
  if (no_data && is_floating && page.bits == 32)
    no_data = static_cast<float>(std::clamp<double>(*no_data, -FLT_MAX, FLT_MAX));
  return DeepFormat{
      .full_scale = is_floating ? 1 : std::ldexp(1, static_cast<int>(page.bits) - (page.is_unsigned() ? 0 : 1)) - 1,
      .is_floating = is_floating,
      .is_inverted = page.photometric == PHOTOMETRIC_MINISWHITE,
      .no_data = no_data};
}

// YCbCr, old-style JPEG and CIELAB.
void draw_through_libtiff(const PictureFile& file, const TiffFile& tiff, const TiffPage& page, PatchSink& sink) {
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
  sink.draw(0, 0, {pixels.data(), page.size, stride, Layout::premultiplied_rgba});
}

}  // namespace

PictureHeader probe_tiff(const PictureFile& file) {
  const std::vector<std::uint64_t> pages = tiff_pages(file);
  const TiffFile tiff(file, pages.front());
  const TiffPage page = read_page(file, tiff);
  PictureHeader header{page.size, orientation_from_tag(tiff.tag<std::uint16_t>(TIFFTAG_ORIENTATION)),
                       static_cast<int>(pages.size())};
  header.deep = deep_format(tiff, page);
  if (page.photometric <= PHOTOMETRIC_MINISBLACK) header.colour.model = ColourModel::grey;
  if (page.photometric == PHOTOMETRIC_SEPARATED) header.colour.model = ColourModel::cmyk;
  // libtiff itself turns CIELAB into RGB.
  if (page.photometric <= PHOTOMETRIC_YCBCR) header.set_profile(tiff.icc_profile());
  // A fax has about twice as many dots across as down.
  const auto across = tiff.tag<float>(TIFFTAG_XRESOLUTION);
  if (across > 0) header.pixel_aspect = tiff.tag<float>(TIFFTAG_YRESOLUTION, across) / across;
  // A block as stored and as decoded. Codecs other than the classic ones may keep two more bytes a sample, or a window.
  const auto compression = tiff.tag<std::uint16_t>(TIFFTAG_COMPRESSION, COMPRESSION_NONE);
  const bool streams =
      compression <= COMPRESSION_LZW || compression == COMPRESSION_ADOBE_DEFLATE || compression == COMPRESSION_PACKBITS;
  const std::uint64_t block = pixels_in(page.block) * page.samples * divide_up(page.bits, 8);
  const std::uint64_t stored = file.source != nullptr ? tiff.largest_block_bytes() : file.size();
  header.codec_bytes = stored + block * (streams ? 1 : 3);
  if (page.photometric > PHOTOMETRIC_PALETTE && page.photometric != PHOTOMETRIC_SEPARATED)
    header.codec_bytes += 4 * header.pixels();
  return header;
}

void decode_tiff(const PictureFile& file, const PictureHeader& header, PatchSink& sink) {
  TiffFile tiff(file, tiff_pages(file).front());
  const TiffPage page = read_page(file, tiff);
  tiff.check_for_zero_fill();
  const std::optional<Channels> channels = read_channels(file, tiff, page);
  if (!channels) return draw_through_libtiff(file, tiff, page, sink);

  const auto read_number = [&](const std::uint8_t* row, std::size_t index, std::size_t) {
    return number_at(page, row, index);
  };
  if (header.deep) return draw_blocks<double>(tiff, page, *channels, read_number, sink);

  const auto read_byte = [&, bits = page.bits](const std::uint8_t* row, std::size_t index,
                                               std::size_t channel) -> std::uint8_t {
    const std::uint32_t value = sample_at(row, index, bits);
    if (const std::uint16_t* map = channels->colour_map[channel]) return to_8_bits(map[value], 16);
    return to_8_bits(value, bits) ^ (channels->inverted && channel < 3 ? 0xFF : 0);
  };
  draw_blocks<std::uint8_t>(tiff, page, *channels, read_byte, sink);
}

}  // namespace ommat
