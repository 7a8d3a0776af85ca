#include "media/picture/tiff_file.h"

#include <algorithm>
#include <cstdio>
#include <cstring>

namespace ommat {
namespace {

constexpr tmsize_t kMaxLibraryMemory = tmsize_t{2} << 30;

TiffFile& self(void* handle) { return *static_cast<TiffFile*>(handle); }

}  // namespace

TiffFile::TiffFile(const PictureFile& file) : file_(file) {
  const Owned<TIFFOpenOptions, TIFFOpenOptionsFree> options(allocated(TIFFOpenOptionsAlloc()));
  TIFFOpenOptionsSetErrorHandlerExtR(options.get(), note_error, this);
  TIFFOpenOptionsSetWarningHandlerExtR(options.get(), note_warning, this);
  TIFFOpenOptionsSetMaxCumulatedMemAlloc(options.get(), kMaxLibraryMemory);
  const auto write = [](thandle_t, void*, tmsize_t) -> tmsize_t { return -1; };
  const auto close = [](thandle_t) { return 0; };
  const auto size = [](thandle_t handle) -> toff_t { return self(handle).file_.bytes.size(); };
  // Unmapped ("m"), so that every read beyond the end is seen here.
  tiff_.reset(TIFFClientOpenExt("TIFF", "rm", this, read, write, seek, close, size, nullptr, nullptr, options.get()));
  if (!tiff_) refuse();
}

void TiffFile::refuse() const {
  if (ran_out_) file_.refuse_truncated();
  if (tiff_) {
    const std::uint32_t blocks = TIFFIsTiled(get()) != 0 ? TIFFNumberOfTiles(get()) : TIFFNumberOfStrips(get());
    for (std::uint32_t i = 0; i < blocks; ++i) {
      file_.require(TIFFGetStrileOffset(get(), i), TIFFGetStrileByteCount(get(), i));
    }
  }
  file_.refuse_damaged(error_[0] != '\0' ? error_.data() : "its compressed data is invalid");
}

tmsize_t TiffFile::read(thandle_t handle, void* out, tmsize_t wanted) {
  TiffFile& file = self(handle);
  const ByteView rest = file.file_.bytes.subspan(std::min<std::uint64_t>(file.position_, file.file_.bytes.size()));
  const tmsize_t count = std::min(wanted, static_cast<tmsize_t>(rest.size()));
  if (count < wanted) file.ran_out_ = true;
  std::copy_n(rest.begin(), count, static_cast<std::uint8_t*>(out));
  file.position_ += count;
  return count;
}

toff_t TiffFile::seek(thandle_t handle, toff_t offset, int whence) {
  TiffFile& file = self(handle);
  if (whence == SEEK_CUR) offset += file.position_;
  if (whence == SEEK_END) offset += file.file_.bytes.size();
  return file.position_ = offset;
}

int TiffFile::note_error(TIFF* /*tiff*/, void* handle, const char* /*module*/, const char* format, va_list arguments) {
  std::vsnprintf(self(handle).error_.data(), self(handle).error_.size(), format, arguments);
  return 1;
}

int TiffFile::note_warning(TIFF* /*tiff*/, void* handle, const char* /*module*/, const char* format,
                           va_list /*arguments*/) {
  // libtiff fills the missing tag in, and this warning is the only trace of that.
  if (std::strstr(format, "as ExtraSamples") != nullptr) self(handle).has_undeclared_samples_ = true;
  return 1;
}

}  // namespace ommat
