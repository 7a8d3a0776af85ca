#include "media/video/frame_memory.h"

extern "C" {
#include <libavutil/buffer.h>
}
#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>
#include <new>
#include <span>

#include "base/units.h"
#include "media/memory.h"

namespace ommat {
namespace {

// The start of a mapping. The frame follows.
struct alignas(64) FrameMapping {
  std::size_t bytes;
};

constinit std::array<std::atomic<FrameMapping*>, 64> spare_mappings{};
constinit std::atomic<std::size_t> evicted_mappings = 0;

std::span<std::atomic<FrameMapping*>> slots_for(std::size_t bytes) {
  constexpr std::size_t kSpareBytes = 32 * kMiB;
  return std::span(spare_mappings).first(std::clamp<std::size_t>(kSpareBytes / bytes, 1, spare_mappings.size()));
}

void spare_mapping(FrameMapping* mapping) {
  const auto slots = slots_for(mapping->bytes);
  for (std::atomic<FrameMapping*>& slot : slots) {
    if (FrameMapping* empty = nullptr; slot.compare_exchange_strong(empty, mapping)) return;
  }
  // It evicts another, so that sizes which are no longer used are freed in time.
  if (FrameMapping* other = slots[evicted_mappings++ % slots.size()].exchange(mapping)) munmap(other, other->bytes);
}

FrameMapping* take_mapping(std::size_t bytes) {
  for (std::atomic<FrameMapping*>& slot : slots_for(bytes)) {
    FrameMapping* mapping = slot.exchange(nullptr);
    if (mapping == nullptr) continue;
    if (mapping->bytes == bytes) return mapping;
    spare_mapping(mapping);
  }
  void* fresh = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
  if (fresh == MAP_FAILED) throw std::bad_alloc();
  return new (fresh) FrameMapping{bytes};
}

}  // namespace

AVBufferRef* frame_memory(std::size_t bytes) {
  constexpr std::size_t kMinMapped = 64 * kKiB;
  if (bytes < kMinMapped) return allocated(av_buffer_alloc(bytes));
  FrameMapping* mapping = take_mapping(sizeof(FrameMapping) + bytes);
  const auto release = [](void* owner, std::uint8_t*) { spare_mapping(static_cast<FrameMapping*>(owner)); };
  AVBufferRef* buffer = av_buffer_create(reinterpret_cast<std::uint8_t*>(mapping + 1), bytes, release, mapping, 0);
  if (buffer == nullptr) spare_mapping(mapping);
  return allocated(buffer);
}

}  // namespace ommat
