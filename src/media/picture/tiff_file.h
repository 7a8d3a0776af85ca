#pragma once

#include <tiffio.h>

#include <array>
#include <cstdarg>
#include <cstdint>
#include <exception>
#include <optional>
#include <span>

#include "media/memory.h"
#include "media/picture/codecs.h"

namespace ommat {

// libtiff open at one page, with its messages kept off the terminal.
class TiffFile {
 public:
  TiffFile(const PictureFile& file, std::uint64_t directory);
  TiffFile(const TiffFile&) = delete;
  TiffFile& operator=(const TiffFile&) = delete;

  [[nodiscard]] TIFF* get() const { return tiff_.get(); }

  // T must be the type that libtiff documents for the tag.
  template <typename T>
  [[nodiscard]] T tag(std::uint32_t id, T fallback = 0) const {
    TIFFGetField(get(), id, &fallback);
    return fallback;
  }

  // Whether libtiff has asked for bytes beyond the end, or that could not be read.
  [[nodiscard]] bool ran_out() const { return ran_out_; }
  // Whether the file has more samples than colours, and no tag to say what they are.
  [[nodiscard]] bool has_undeclared_samples() const { return has_undeclared_samples_; }

  // As it is stored.
  [[nodiscard]] std::uint64_t largest_block_bytes() const;

  [[nodiscard]] ByteView icc_profile() const;
  // The sample that GDAL's tag sets aside for places without a measurement.
  [[nodiscard]] std::optional<double> no_data() const;

  // Decodes a tile or strip into all of `out`, or refuses the file.
  void read_block(std::uint32_t block, std::span<std::uint8_t> out);
  // Refuses the file if a compressed block has zeros that no encoder writes.
  void check_for_zero_fill() const;

  // To be called when libtiff has failed.
  [[noreturn]] void refuse() const;

 private:
  [[nodiscard]] std::uint32_t blocks() const;
  [[nodiscard]] ByteRange block_range(std::uint32_t block) const;
  [[nodiscard]] bool is_zero_filled(ByteView block) const;
  static tmsize_t read(thandle_t handle, void* out, tmsize_t wanted);
  static toff_t seek(thandle_t handle, toff_t offset, int whence);
  static int note_error(TIFF* tiff, void* handle, const char* module, const char* format, va_list arguments);
  static int note_warning(TIFF* tiff, void* handle, const char* module, const char* format, va_list arguments);

  const PictureFile& file_;
  std::uint64_t position_ = 0;
  bool ran_out_ = false;
  std::exception_ptr read_error_;  // which must not pass through libtiff
  bool has_undeclared_samples_ = false;
  std::array<char, 256> error_{};
  Owned<TIFF, TIFFClose> tiff_;
};

}  // namespace ommat
