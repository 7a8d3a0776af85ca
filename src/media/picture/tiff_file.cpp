#include "media/picture/tiff_file.h"

#include <zlib.h>

#include <algorithm>
#include <charconv>
#include <cstdio>
#include <cstring>

#include "media/zero_fill.h"

namespace ommat {
namespace {

constexpr tmsize_t kMaxLibraryMemory = tmsize_t{2} << 30;

TiffFile& self(void* handle) { return *static_cast<TiffFile*>(handle); }

// Only with Huffman tables that were fitted to it does a flat JPEG become zeros.
bool has_own_tables(ByteView jpeg) { return as_text(jpeg).find("\xFF\xC4") != std::string_view::npos; }

}  // namespace

TiffFile::TiffFile(const PictureFile& file, std::uint64_t directory) : file_(file) {
  const Owned<TIFFOpenOptions, TIFFOpenOptionsFree> options(allocated(TIFFOpenOptionsAlloc()));
  TIFFOpenOptionsSetErrorHandlerExtR(options.get(), note_error, this);
  TIFFOpenOptionsSetWarningHandlerExtR(options.get(), note_warning, this);
  TIFFOpenOptionsSetMaxCumulatedMemAlloc(options.get(), kMaxLibraryMemory);
  const auto write = [](thandle_t, void*, tmsize_t) -> tmsize_t { return -1; };
  const auto close = [](thandle_t) { return 0; };
  const auto size = [](thandle_t handle) -> toff_t { return self(handle).file_.size(); };
  // Unmapped ("m"), so that every read beyond the end is seen here. With "h", the first page is not read either.
  const char* mode = file.directory != 0 ? "rmh" : "rm";
  tiff_.reset(TIFFClientOpenExt("TIFF", mode, this, read, write, seek, close, size, nullptr, nullptr, options.get()));
  if (!tiff_ || (TIFFCurrentDirOffset(get()) != directory && TIFFSetSubDirectory(get(), directory) == 0)) refuse();
}

std::uint32_t TiffFile::blocks() const {
  return TIFFIsTiled(get()) != 0 ? TIFFNumberOfTiles(get()) : TIFFNumberOfStrips(get());
}

ByteRange TiffFile::block_range(std::uint32_t block) const {
  const ByteRange range{TIFFGetStrileOffset(get(), block), TIFFGetStrileByteCount(get(), block)};
  if (!range.lies_within(file_.size())) file_.refuse_truncated();
  return range;
}

std::uint64_t TiffFile::largest_block_bytes() const {
  std::uint64_t largest = 0;
  for (std::uint32_t i = 0; i < blocks(); ++i) largest = std::max(largest, TIFFGetStrileByteCount(get(), i));
  return std::min(largest, file_.size());
}

ByteView TiffFile::icc_profile() const {
  std::uint32_t length = 0;
  const std::uint8_t* profile = nullptr;
  return TIFFGetField(get(), TIFFTAG_ICCPROFILE, &length, &profile) != 0 ? ByteView(profile, length) : ByteView();
}

std::optional<double> TiffFile::no_data() const {
  const TIFFField* field = TIFFFindField(get(), TIFFTAG_GDAL_NODATA, TIFF_ASCII);
  if (field == nullptr) return std::nullopt;
  // A libtiff that does not know the tag gives its length too.
  std::uint32_t length = 0;
  const char* text = nullptr;
  if (TIFFFieldPassCount(field) != 0) {
    TIFFGetField(get(), TIFFTAG_GDAL_NODATA, &length, &text);
  } else if (TIFFGetField(get(), TIFFTAG_GDAL_NODATA, &text) != 0) {
    length = static_cast<std::uint32_t>(std::strlen(text));
  }
  double value = 0;
  return std::from_chars(text, text + length, value).ec == std::errc() ? std::optional(value) : std::nullopt;
}

// The fax and JPEG codecs report damage, and go on with pixels of their own making.
void TiffFile::read_block(std::uint32_t block, std::span<std::uint8_t> out) {
  error_[0] = '\0';
  const auto decode = TIFFIsTiled(get()) != 0 ? TIFFReadEncodedTile : TIFFReadEncodedStrip;
  if (decode(get(), block, out.data(), std::ssize(out)) != std::ssize(out) || ran_out_ || error_[0] != '\0') refuse();
}

void TiffFile::check_for_zero_fill() const {
  std::uint64_t unread = file_.size();  // blocks may overlap, and the work stays that of one pass
  if (tag<std::uint16_t>(TIFFTAG_COMPRESSION, COMPRESSION_NONE) == COMPRESSION_NONE) return;
  for (std::uint32_t i = 0; i < blocks() && unread > 0; ++i) {
    const ByteRange range = block_range(i);
    const Bytes copy = file_.source != nullptr ? file_.source->read(range) : Bytes();
    const ByteView block = file_.source != nullptr ? ByteView(copy) : file_.bytes.subspan(range.offset, range.size);
    unread -= std::clamp<std::uint64_t>(block.size(), 1, unread);
    if (is_zero_filled(block)) file_.refuse_zero_filled();
  }
}

bool TiffFile::is_zero_filled(ByteView block) const {
  constexpr std::size_t kZerosAtEnd = 32;
  constexpr std::size_t kZeroRun = 512;
  switch (tag<std::uint16_t>(TIFFTAG_COMPRESSION)) {
    case COMPRESSION_CCITTRLE:
    case COMPRESSION_CCITTFAX3:
    case COMPRESSION_CCITTFAX4:
    case COMPRESSION_LZW:
    case COMPRESSION_PACKBITS:
      return trailing_zeros(block) >= kZerosAtEnd || has_zero_run(block, kZeroRun);
    case COMPRESSION_JPEG:
      return trailing_zeros(block) >= kZerosAtEnd || (has_zero_run(block, kZeroRun) && !has_own_tables(block));
    case COMPRESSION_DEFLATE:
    case COMPRESSION_ADOBE_DEFLATE: {
      // libtiff stops when it has enough pixels, which may be before the checksum.
      if (!has_zero_run(block, kZerosAtEnd)) return false;
      uLongf length = TIFFIsTiled(get()) != 0 ? TIFFTileSize64(get()) : TIFFStripSize64(get());
      const LazyBuffer pixels(length);
      return uncompress(pixels.data(), &length, block.data(), block.size()) != Z_OK;
    }
    default:
      return false;
  }
}

void TiffFile::refuse() const {
  if (read_error_) std::rethrow_exception(read_error_);
  if (ran_out_) file_.refuse_truncated();
  if (tiff_) {
    for (std::uint32_t i = 0; i < blocks(); ++i) static_cast<void>(block_range(i));
  }
  file_.refuse_damaged(error_[0] != '\0' ? error_.data() : "its compressed data is invalid");
}

tmsize_t TiffFile::read(thandle_t handle, void* out, tmsize_t wanted) {
  TiffFile& file = self(handle);
  const std::uint64_t size = file.file_.size();
  const std::size_t count = std::min(static_cast<std::uint64_t>(wanted), size - std::min(file.position_, size));
  if (count < static_cast<std::size_t>(wanted)) file.ran_out_ = true;
  try {
    if (count > 0) file.file_.read(file.position_, {static_cast<std::uint8_t*>(out), count});
  } catch (...) {
    file.read_error_ = std::current_exception();
    file.ran_out_ = true;
    return 0;
  }
  file.position_ += count;
  return static_cast<tmsize_t>(count);
}

toff_t TiffFile::seek(thandle_t handle, toff_t offset, int whence) {
  TiffFile& file = self(handle);
  if (whence == SEEK_CUR) offset += file.position_;
  if (whence == SEEK_END) offset += file.file_.size();
  return file.position_ = offset;
}

int TiffFile::note_error(TIFF* /*tiff*/, void* handle, const char* /*module*/, const char* format, va_list arguments) {
  std::vsnprintf(self(handle).error_.data(), self(handle).error_.size(), format, arguments);
  return 1;
}

int TiffFile::note_warning(TIFF* /*tiff*/, void* handle, const char* /*module*/, const char* format,
                           va_list arguments) {
  std::array<char, 256> warning{};
  std::vsnprintf(warning.data(), warning.size(), format, arguments);
  // The data ended before the pixels did. One bad line of a fax, which is "Premature EOL", spoils no other.
  for (const char* words : {"Premature EOF", "Premature end", "premature end", "bad Huffman code"}) {
    if (std::strstr(warning.data(), words) != nullptr) self(handle).error_ = warning;
  }
  // libtiff fills the missing tag in, and this warning is the only trace of that.
  if (std::strstr(format, "as ExtraSamples") != nullptr) self(handle).has_undeclared_samples_ = true;
  return 1;
}

}  // namespace ommat
