#include <algorithm>
#include <array>
#include <bit>
#include <cstdlib>
#include <string>

#include "base/byte_order.h"
#include "media/memory.h"
#include "media/picture/codecs.h"
#include "media/zero_fill.h"

namespace ommat {
namespace {

constexpr std::size_t kFileHeaderBytes = 14;
constexpr std::size_t kOs2HeaderBytes = 12;
constexpr std::size_t kWindowsHeaderBytes = 40;
constexpr std::size_t kAlphaHeaderBytes = 56;
constexpr std::size_t kProfileHeaderBytes = 124;

constexpr std::uint32_t kUncompressed = 0;
constexpr std::uint32_t kRle8 = 1;
constexpr std::uint32_t kRle4 = 2;
constexpr std::uint32_t kBitFields = 3;
constexpr std::uint32_t kAlphaBitFields = 6;

// Red, green, blue, alpha.
using Masks = std::array<std::uint32_t, 4>;

struct Bitmap {
  Size size;
  bool top_down = false;
  std::size_t bits = 0;
  std::uint32_t compression = kUncompressed;
  Masks masks{};
  Palette palette{};
  std::size_t pixels_offset = 0;

  [[nodiscard]] bool run_length_coded() const { return compression == kRle8 || compression == kRle4; }
  [[nodiscard]] std::size_t stride() const { return (size.width * bits + 31) / 32 * 4; }
  [[nodiscard]] int row_position(int stored_row) const { return top_down ? stored_row : size.height - 1 - stored_row; }
};

std::uint32_t field(const PictureFile& file, std::size_t offset, std::size_t bytes) {
  return little_endian(file.require(offset, bytes));
}

// Returns where the masks end; a short header is followed by them, and a long one holds them at the same place.
std::size_t read_masks(const PictureFile& file, std::size_t header_bytes, Bitmap& bitmap) {
  constexpr std::size_t kOffset = kFileHeaderBytes + kWindowsHeaderBytes;
  bitmap.masks = bitmap.bits == 16 ? Masks{0x7C00, 0x3E0, 0x1F, 0} : Masks{0xFF0000, 0xFF00, 0xFF, 0};
  if (bitmap.compression != kBitFields && bitmap.compression != kAlphaBitFields) return 0;

  const std::size_t count = header_bytes >= kAlphaHeaderBytes || bitmap.compression == kAlphaBitFields ? 4 : 3;
  for (std::size_t i = 0; i < count; ++i) bitmap.masks[i] = field(file, kOffset + 4 * i, 4);
  if (bitmap.masks == Masks{}) bitmap.masks = {0xFF0000, 0xFF00, 0xFF, 0xFF000000};
  if (bitmap.bits == 24) bitmap.masks[3] = 0;
  return kOffset + 4 * count;
}

// Returns where the palette ends.
std::size_t read_palette(const PictureFile& file, std::size_t header_bytes, Bitmap& bitmap) {
  const std::size_t offset = kFileHeaderBytes + header_bytes;
  const std::size_t entry_bytes = header_bytes == kOs2HeaderBytes ? 3 : 4;
  const std::size_t declared = header_bytes >= kWindowsHeaderBytes ? field(file, 46, 4) : 0;
  const std::size_t count = declared != 0 ? declared : std::size_t{1} << bitmap.bits;
  for (std::size_t i = 0; i < std::min(count, bitmap.palette.size()); ++i) {
    // OS/2 files may hold fewer entries than their depth implies.
    if (i > 0 && offset + i * entry_bytes == bitmap.pixels_offset) break;
    const ByteView entry = file.require(offset + i * entry_bytes, 3);
    bitmap.palette[i] = {entry[2], entry[1], entry[0]};
  }
  return offset + count * entry_bytes;
}

void check_coding(const PictureFile& file, const Bitmap& bitmap) {
  const std::size_t bits = bitmap.bits;
  if (bits != 24 && (bits > 32 || !std::has_single_bit(bits))) {
    file.refuse_damaged("it declares " + std::to_string(bits) + " bits a pixel");
  }
  const std::uint32_t method = bitmap.compression;
  if (method == kUncompressed || (method == kRle8 && bits == 8) || (method == kRle4 && bits == 4)) return;
  if ((method == kBitFields || method == kAlphaBitFields) && bits >= 16) return;
  file.refuse_unsupported("compression " + std::to_string(method) + " at " + std::to_string(bits) + " bits a pixel");
}

Bitmap read_bitmap(const PictureFile& file) {
  Bitmap bitmap;
  bitmap.pixels_offset = field(file, 10, 4);
  const std::size_t header_bytes = field(file, kFileHeaderBytes, 4);
  if (header_bytes == kOs2HeaderBytes) {
    bitmap.size = file.checked_size(field(file, 18, 2), field(file, 20, 2));
    bitmap.bits = field(file, 24, 2);
  } else {
    if (header_bytes < 16) file.refuse_damaged("its header is too short");
    const std::int64_t height = static_cast<std::int32_t>(field(file, 22, 4));
    bitmap.size = file.checked_size(field(file, 18, 4), std::abs(height));
    bitmap.top_down = height < 0;
    bitmap.bits = field(file, 28, 2);
    if (header_bytes >= 20) bitmap.compression = field(file, 30, 4);
  }
  check_coding(file, bitmap);

  const std::size_t header_end = kFileHeaderBytes + header_bytes;
  const std::size_t tables_end = (bitmap.bits <= 8 ? read_palette : read_masks)(file, header_bytes, bitmap);
  // Some writers leave the offset out, or forget to count the tables.
  if (bitmap.pixels_offset <= header_end) bitmap.pixels_offset = std::max(header_end, tables_end);
  if (!bitmap.run_length_coded()) {
    // The last row may lack its padding.
    const std::size_t last_row = (bitmap.size.width * bitmap.bits + 7) / 8;
    file.require(bitmap.pixels_offset, bitmap.stride() * (bitmap.size.height - 1) + last_row);
  }
  return bitmap;
}

std::uint8_t packed_index(const std::uint8_t* row, std::size_t x, std::size_t bits) {
  return (row[x * bits / 8] >> (8 - bits - x * bits % 8)) & ((1U << bits) - 1);
}

// Leaves one index a pixel, in stored order. Pixels that the codes skip keep index 0.
void expand_runs(const PictureFile& file, const Bitmap& bitmap, std::uint8_t* indices) {
  constexpr std::uint8_t kEndOfRow = 0;
  constexpr std::uint8_t kEndOfBitmap = 1;
  constexpr std::uint8_t kMove = 2;
  const std::size_t width = bitmap.size.width;
  const std::size_t height = bitmap.size.height;
  std::size_t offset = bitmap.pixels_offset;
  const auto take = [&](std::size_t count) {
    offset += count;
    return file.require(offset - count, count).data();
  };

  for (std::size_t x = 0, y = 0; y < height && (y + 1 < height || x < width);) {
    const std::uint8_t* code = take(2);
    if (code[0] > 0) {
      for (std::size_t i = 0; i < code[0] && x < width; ++i) {
        indices[y * width + x++] = packed_index(code + 1, i % (8 / bitmap.bits), bitmap.bits);
      }
    } else if (code[1] == kEndOfRow) {
      x = 0;
      ++y;
    } else if (code[1] == kEndOfBitmap) {
      return;
    } else if (code[1] == kMove) {
      const std::uint8_t* move = take(2);
      x += move[0];
      y += move[1];
    } else {
      const std::uint8_t* literal = take((code[1] * bitmap.bits + 15) / 16 * 2);
      for (std::size_t i = 0; i < code[1] && x < width; ++i) {
        indices[y * width + x++] = packed_index(literal, i, bitmap.bits);
      }
    }
  }
  // Two zeros end a row, so a run of them ends them all, and leaves more.
  constexpr std::size_t kSpareZeros = 8;
  const ByteView rest = file.bytes.subspan(offset);
  if (rest.size() >= kSpareZeros && trailing_zeros(rest.first(kSpareZeros)) == kSpareZeros) file.refuse_zero_filled();
}

// Takes one channel of a row to 8 bits: narrow ones are stretched, and wide ones lose their low bits.
void unpack_channel(const Bitmap& bitmap, const std::uint8_t* in, std::size_t channel, Layout layout, Bytes& row) {
  const std::uint32_t mask = bitmap.masks[channel];
  if (mask == 0) return;
  const int shift = std::max(std::countr_zero(mask), 24 - std::countl_zero(mask));
  const std::uint32_t largest = mask >> shift;
  const std::size_t step = bitmap.bits / 8;
  for (std::size_t i = channel; i < row.size(); i += samples_per_pixel(layout), in += step) {
    const std::uint32_t value = (little_endian({in, step}) & mask) >> shift;
    row[i] = static_cast<std::uint8_t>(largest == 255 ? value : value * 255 / largest);
  }
}

void draw_runs(const PictureFile& file, const Bitmap& bitmap, PatchSink& sink) {
  const std::size_t width = bitmap.size.width;
  const LazyBuffer indices(width * bitmap.size.height);
  expand_runs(file, bitmap, indices.data());
  for (int y = 0; y < bitmap.size.height; ++y) {
    sink.draw(0, bitmap.row_position(y),
              row_patch({indices.data() + y * width, width}, Layout::indexed, &bitmap.palette));
  }
}

void draw_rows(const PictureFile& file, const Bitmap& bitmap, PatchSink& sink) {
  const Layout direct = bitmap.masks[3] != 0 ? Layout::rgba : Layout::rgb;
  const Layout layout = bitmap.bits <= 8 ? Layout::indexed : direct;
  Bytes row(samples_per_pixel(layout) * bitmap.size.width);
  for (int y = 0; y < bitmap.size.height; ++y) {
    const std::uint8_t* in = file.bytes.data() + bitmap.pixels_offset + y * bitmap.stride();
    if (layout == Layout::indexed) {
      for (std::size_t x = 0; x < row.size(); ++x) row[x] = packed_index(in, x, bitmap.bits);
    } else {
      for (std::size_t c = 0; c < samples_per_pixel(layout); ++c) unpack_channel(bitmap, in, c, layout, row);
    }
    sink.draw(0, bitmap.row_position(y), row_patch(row, layout, &bitmap.palette));
  }
}

}  // namespace

PictureHeader probe_bmp(const PictureFile& file) {
  PictureHeader header{read_bitmap(file).size};
  header.codec_bytes = header.pixels();  // run lengths are expanded whole
  if (field(file, kFileHeaderBytes, 4) >= kProfileHeaderBytes && as_text(file.require(70, 4)) == "DEBM") {
    header.set_profile(file.require(kFileHeaderBytes + field(file, 126, 4), field(file, 130, 4)));
  }
  return header;
}

void decode_bmp(const PictureFile& file, const PictureHeader& /*header*/, PatchSink& sink) {
  const Bitmap bitmap = read_bitmap(file);
  (bitmap.run_length_coded() ? draw_runs : draw_rows)(file, bitmap, sink);
}

}  // namespace ommat
