#include "media/picture/jpeg_writer.h"

// jpeglib.h uses FILE without declaring it.
#include <cstdio>
// clang-format off
#include <jpeglib.h>
// clang-format on

#include <csetjmp>
#include <cstdlib>

#include "base/error.h"

namespace ommat {
namespace {

class JpegWriter {
 public:
  JpegWriter() {
    jpeg_.err = jpeg_std_error(&errors_);
    jpeg_.client_data = this;
    errors_.error_exit = [](j_common_ptr jpeg) {
      std::longjmp(static_cast<JpegWriter*>(jpeg->client_data)->escape_, 1);
    };
  }
  ~JpegWriter() {
    // After an error, only this tells where the buffer has moved to.
    if (jpeg_.dest != nullptr) jpeg_.dest->term_destination(&jpeg_);
    jpeg_destroy_compress(&jpeg_);
    std::free(file_);
  }
  JpegWriter(const JpegWriter&) = delete;
  JpegWriter& operator=(const JpegWriter&) = delete;

  Bytes write(const Image& image, int quality) {
    if (setjmp(escape_) != 0) throw failure("cannot write a {}x{} JPEG", image.size.width, image.size.height);
    jpeg_create_compress(&jpeg_);
    jpeg_mem_dest(&jpeg_, &file_, &size_);
    jpeg_.image_width = static_cast<JDIMENSION>(image.size.width);
    jpeg_.image_height = static_cast<JDIMENSION>(image.size.height);
    jpeg_.input_components = Image::kChannels;
    jpeg_.in_color_space = JCS_RGB;
    jpeg_set_defaults(&jpeg_);
    jpeg_set_quality(&jpeg_, quality, /*force_baseline=*/TRUE);
    jpeg_start_compress(&jpeg_, /*write_all_tables=*/TRUE);
    while (jpeg_.next_scanline < jpeg_.image_height) {
      auto* row = const_cast<JSAMPLE*>(image.row(jpeg_.next_scanline));  // it is only read
      jpeg_write_scanlines(&jpeg_, &row, 1);
    }
    jpeg_finish_compress(&jpeg_);
    return {file_, file_ + size_};
  }

 private:
  jpeg_compress_struct jpeg_{};
  jpeg_error_mgr errors_{};
  std::jmp_buf escape_{};
  unsigned char* file_ = nullptr;
  unsigned long size_ = 0;
};

}  // namespace

Bytes encode_jpeg(const Image& image, int quality) { return JpegWriter().write(image, quality); }

}  // namespace ommat
