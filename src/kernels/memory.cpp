#include "kernels/memory.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstdint>

#include "base/error.h"
#include "base/units.h"

namespace ommat {
namespace {

constexpr std::size_t kHugePage = 2 * kMiB;
constexpr std::size_t kArenaBlock = 256 * kMiB;
constexpr std::size_t kPagesAtOnce = 2;

}  // namespace

Mapping::Mapping(std::size_t bytes, Pages pages) : size_(bytes) {
  const std::size_t alignment = pages == Pages::huge ? kHugePage : 1;
  const std::size_t mapped = bytes + alignment;
  void* start = mmap(nullptr, mapped, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (start == MAP_FAILED) {
    throw failure("cannot get {} of memory; close other programs or choose a smaller model", format_size(bytes));
  }
  owner_ = std::shared_ptr<void>(start, [mapped](void* memory) { munmap(memory, mapped); });
  const auto address = reinterpret_cast<std::uintptr_t>(start);
  data_ = static_cast<std::byte*>(start) + (round_up(address, alignment) - address);
  madvise(data_, bytes, pages == Pages::huge ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);  // advice only, so it may fail
}

std::byte* Arena::take_bytes(std::size_t bytes) {
  bytes = round_up(bytes, kCacheLine);
  if (blocks_.empty() || used_ + bytes > blocks_.back().size()) {
    blocks_.emplace_back(std::max(bytes, kArenaBlock), Mapping::Pages::huge);
    used_ = touched_ = 0;
  }
  used_ += bytes;
  return blocks_.back().data() + used_ - bytes;
}

std::vector<std::byte*> Arena::untouched_pages() {
  std::vector<std::byte*> pages;
  while ((touched_ < used_ || pages.size() % kPagesAtOnce != 0) && touched_ < blocks_.back().size()) {
    pages.push_back(blocks_.back().data() + touched_);
    touched_ += kHugePage;
  }
  return pages;
}

void Scratch::grow(std::size_t bytes) {
  bytes = std::max(bytes, memory_.size() * 3 / 2);
  memory_ = bytes < kHugePage / 2 ? Mapping(bytes, Mapping::Pages::small)
                                  : Mapping(round_up(bytes, kHugePage), Mapping::Pages::huge);
}

}  // namespace ommat
