#include "base/image.h"

#include <sys/mman.h>

#include <memory>

#include "base/units.h"

namespace ommat {

Image::Image(Size extent) : size(extent) {
  const std::size_t bytes = row_bytes() * static_cast<std::size_t>(extent.height);
  pixels = reserve_pixels(bytes);
  pixels.resize(bytes);
}

// With small pages, page faults are a third of the time that a large photo takes to decode and resize. Only huge pages
// that lie wholly inside the buffer are asked for, so it takes no more memory.
Bytes reserve_pixels(std::size_t bytes) {
  constexpr std::size_t kHugePage = 2 * kMiB;
  Bytes pixels;
  pixels.reserve(bytes);
  void* first = pixels.data();
  if (std::align(kHugePage, kHugePage, first, bytes) != nullptr) {
    madvise(first, bytes - bytes % kHugePage, MADV_HUGEPAGE);  // advice only, so it may fail
  }
  return pixels;
}

}  // namespace ommat
