#pragma once

#include <cstddef>
#include <cstdint>
#include <set>
#include <unordered_map>
#include <utility>
#include <vector>

#include "base/token.h"

namespace ommat {

// A place in the memory that only some cached tokens have: a recurrent state, or a page of the sliding layers.
using Slot = Page;

// The index and allocator of that memory: which of the prefix cache's pages have a slot, and which.
class SlotCache {
 public:
  explicit SlotCache(std::size_t capacity) : capacity_(capacity) {}

  [[nodiscard]] bool has(Page page) const { return slots_.contains(page); }

  // Pins the page's slot. If it has none, it gets one that the caller must fill: the last to be freed, else a new one,
  // else the one that has been unpinned for longest. Throws if all are pinned.
  Slot pin(Page page);

  // With its last pin a slot is freed, unless it has been saved. Then it stays until it is evicted.
  void unpin(Slot slot);
  void save(Slot slot) { entries_[slot].is_saved = true; }

  // For a page that now stands for another token. Its slot must not be pinned.
  void forget(Page page);
  void forget_unpinned();

 private:
  struct Entry {
    Page page = 0;
    std::uint32_t pins = 0;
    bool is_saved = false;
    std::uint64_t unpinned_at = 0;
  };

  void release(Slot slot);

  std::size_t capacity_;
  std::vector<Entry> entries_;
  std::unordered_map<Page, Slot> slots_;
  std::vector<Slot> free_;
  std::set<std::pair<std::uint64_t, Slot>> evictable_;
  std::uint64_t unpinnings_ = 0;
};

}  // namespace ommat
