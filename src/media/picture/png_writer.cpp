#include "media/picture/png_writer.h"

#include <png.h>

#include "base/error.h"
#include "media/memory.h"

namespace ommat {

Bytes encode_png(const Image& image) {
  png_image png{};
  png.version = PNG_IMAGE_VERSION;
  png.width = image.size.width;
  png.height = image.size.height;
  png.format = PNG_FORMAT_RGB;
  png.flags = PNG_IMAGE_FLAG_FAST;

  png_alloc_size_t size = PNG_IMAGE_PNG_SIZE_MAX(png);
  const LazyBuffer out(size);
  if (png_image_write_to_memory(&png, out.data(), &size, /*convert_to_8_bit=*/0, image.pixels.data(),
                                /*row_stride=*/0, /*colormap=*/nullptr) == 0) {
    throw failure("cannot write a {}x{} PNG: {}", png.width, png.height, static_cast<const char*>(png.message));
  }
  return {out.data(), out.data() + size};
}

}  // namespace ommat
