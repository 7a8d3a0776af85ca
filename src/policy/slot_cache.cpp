#include "policy/slot_cache.h"

#include "base/error.h"

namespace ommat {

Slot SlotCache::pin(Page page) {
  if (const auto found = slots_.find(page); found != slots_.end()) {
    Entry& entry = entries_[found->second];
    if (entry.pins++ == 0) evictable_.erase({entry.unpinned_at, found->second});
    return found->second;
  }
  if (free_.empty() && entries_.size() < capacity_) {
    free_.push_back(static_cast<Slot>(entries_.size()));
    entries_.emplace_back();
  } else if (free_.empty()) {
    if (evictable_.empty()) throw failure("internal error: all {} slots are pinned; please report this", capacity_);
    release(evictable_.begin()->second);
  }
  const Slot slot = free_.back();
  slots_.emplace(page, slot);
  free_.pop_back();
  entries_[slot] = {.page = page, .pins = 1};
  return slot;
}

void SlotCache::unpin(Slot slot) {
  Entry& entry = entries_[slot];
  if (--entry.pins != 0) return;
  if (!entry.is_saved) return release(slot);
  entry.unpinned_at = ++unpinnings_;
  evictable_.emplace(entry.unpinned_at, slot);
}

void SlotCache::forget(Page page) {
  if (const auto found = slots_.find(page); found != slots_.end()) release(found->second);
}

void SlotCache::forget_unpinned() {
  while (!evictable_.empty()) release(evictable_.begin()->second);
}

void SlotCache::release(Slot slot) {
  evictable_.erase({entries_[slot].unpinned_at, slot});
  slots_.erase(entries_[slot].page);
  free_.push_back(slot);
}

}  // namespace ommat
