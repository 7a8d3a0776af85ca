#include <png.h>
#include <zlib.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <limits>
#include <utility>

#include "base/byte_order.h"
#include "media/memory.h"
#include "media/picture/codecs.h"

namespace ommat {
namespace {

constexpr std::size_t kSignatureBytes = 8;

class PngReader {
 public:
  explicit PngReader(const PictureFile& file)
      : file_(file),
        unread_(file.bytes),
        png_(allocated(png_create_read_struct(PNG_LIBPNG_VER_STRING, this, stop, ignore_warning))),
        info_(png_create_info_struct(png_)) {}
  ~PngReader() { png_destroy_read_struct(&png_, &info_, nullptr); }
  PngReader(const PngReader&) = delete;
  PngReader& operator=(const PngReader&) = delete;

  void read_pixels(const PictureHeader& header, PatchSink& sink) {
    const int passes = start(header.deep.has_value());
    const Layout layout = png_get_channels(png_, info_) == 4 ? Layout::rgba : Layout::rgb;
    const SampleType type = header.deep ? SampleType::u16 : SampleType::u8;
    const std::size_t stride = png_get_rowbytes(png_, info_);
    // Interlaced rows must be kept from pass to pass.
    const bool interlaced = passes > 1;
    const LazyBuffer rows(stride * (interlaced ? header.size.height : 1));

    for (int pass = 1; pass <= passes; ++pass) {
      for (int y = 0; y < header.size.height; ++y) {
        std::uint8_t* row = rows.data() + (interlaced ? y * stride : 0);
        guarded([&] { png_read_row(png_, row, nullptr); });
        if (pass == passes) sink.draw(0, y, {row, {header.size.width, 1}, stride, layout, type});
      }
    }
  }

 private:
  // Asks for RGB or RGBA, in little-endian order if it is deep, and returns the number of passes.
  int start(bool is_deep) {
    allocated(info_);
    guarded([&] {
      png_set_read_fn(png_, this, read);
      // Skips every ancillary chunk but tRNS, and with them compressed text and profiles of any size.
      png_set_keep_unknown_chunks(png_, PNG_HANDLE_CHUNK_NEVER, nullptr, -1);
      png_read_info(png_, info_);
      png_set_expand(png_);
      is_deep ? png_set_swap(png_) : png_set_strip_16(png_);
      png_set_gray_to_rgb(png_);
      png_set_interlace_handling(png_);
      png_read_update_info(png_, info_);
    });
    return png_get_interlace_type(png_, info_) == PNG_INTERLACE_NONE ? 1 : PNG_INTERLACE_ADAM7_PASSES;
  }

  // libpng leaves `calls` by longjmp, so nothing in it may have a destructor.
  void guarded(auto calls) {
    if (setjmp(png_jmpbuf(png_)) != 0) {
      if (ran_out_) file_.refuse_truncated();
      file_.refuse_damaged(message_.data());
    }
    calls();
  }

  static void read(png_structp png, png_bytep out, std::size_t count) {
    PngReader& self = *static_cast<PngReader*>(png_get_io_ptr(png));
    self.ran_out_ = count > self.unread_.size();
    if (self.ran_out_) png_longjmp(png, 1);
    std::copy_n(self.unread_.begin(), count, out);
    self.unread_ = self.unread_.subspan(count);
  }

  static void stop(png_structp png, png_const_charp message) {
    PngReader& self = *static_cast<PngReader*>(png_get_error_ptr(png));
    std::snprintf(self.message_.data(), self.message_.size(), "%s", message);
    png_longjmp(png, 1);
  }

  static void ignore_warning(png_structp /*png*/, png_const_charp /*message*/) {}

  const PictureFile& file_;
  ByteView unread_;
  bool ran_out_ = false;
  std::array<char, 256> message_{};
  png_structp png_;
  png_infop info_;
};

constexpr std::size_t kPngProfileHeaderBytes = 128;

// libpng drops a profile without one, so the viewers that are built on it show the picture as sRGB.
bool has_valid_intent(ByteView profile) { return big_endian(profile.subspan(64, 4)) < 0xFFFF; }

// After a name and a method comes the deflated profile, which starts with its own length.
void read_png_profile(ByteView chunk, PictureHeader& header) {
  const ByteView packed = chunk.subspan(std::min(as_text(chunk).find('\0') + 2, chunk.size()));
  const auto inflate_into = [&](Bytes& out) {
    uLongf length = out.size();
    return uncompress(out.data(), &length, packed.data(), packed.size()) == Z_OK && length == out.size();
  };
  Bytes profile(4);
  inflate_into(profile);
  profile.resize(std::min<std::uint64_t>(big_endian(profile), kMaxProfileBytes));
  header.colour.has_unreadable_profile =
      profile.size() < kPngProfileHeaderBytes || !inflate_into(profile) || !has_valid_intent(profile);
  if (!header.colour.has_unreadable_profile) header.colour.icc_profile = std::move(profile);
}

}  // namespace

// Walks the chunks itself, because eXIf may follow the pixels and libpng would inflate them to get there.
PictureHeader probe_png(const PictureFile& file) {
  constexpr std::size_t kChunkOverhead = 12;
  if (as_text(file.require(12, 4)) != "IHDR") file.refuse_damaged("its first chunk is not IHDR");
  PictureHeader header{file.checked_size(big_endian(file.require(16, 4)), big_endian(file.require(20, 4)))};
  const bool is_interlaced = file.require(28, 1)[0] != 0;
  if (file.require(24, 1)[0] == 16) header.deep.emplace();
  if ((file.require(25, 1)[0] & PNG_COLOR_MASK_COLOR) == 0) header.colour.model = ColourModel::grey;
  header.may_be_transparent = (file.require(25, 1)[0] & PNG_COLOR_MASK_ALPHA) != 0;
  if (is_interlaced) header.codec_bytes = (header.deep ? 8 : 4) * header.pixels();

  bool has_colour_space = false;
  bool has_pixels = false;
  for (std::size_t offset = kSignatureBytes; offset + 8 <= file.bytes.size();) {
    const std::size_t length = big_endian(file.require(offset, 4));
    const std::string_view type = as_text(file.require(offset + 4, 4));
    if (type == "IEND") return header;
    if (offset + kChunkOverhead + length > file.bytes.size()) {
      if (type == "IDAT" || type == "fdAT" || type == "eXIf") file.refuse_truncated();
      break;
    }
    const ByteView body = file.require(offset + 8, length);
    if (type == "tRNS") header.may_be_transparent = true;
    if (type == "eXIf") header.orientation = exif_orientation(body);
    if (type == "iCCP" && !std::exchange(has_colour_space, true)) read_png_profile(body, header);
    if (type == "cICP" && length == 4) {  // which overrides a profile
      header.colour = {.model = header.colour.model, .codes = {body[0], body[1]}};
      if (header.deep && header.colour.codes.is_hdr()) header.deep->may_be_scaled = false;
      has_colour_space = true;
    }
    if (type == "acTL" && length >= 4) {
      header.frames =
          static_cast<int>(std::clamp<std::uint32_t>(big_endian(body.first(4)), 1, std::numeric_limits<int>::max()));
    }
    has_pixels = has_pixels || type == "IDAT";
    offset += kChunkOverhead + length;
  }
  if (!has_pixels) file.refuse_truncated();
  return header;
}

void decode_png(const PictureFile& file, const PictureHeader& header, PatchSink& sink) {
  PngReader(file).read_pixels(header, sink);
}

}  // namespace ommat
