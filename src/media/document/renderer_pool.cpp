#include "media/document/renderer_pool.h"

#include <algorithm>
#include <condition_variable>
#include <list>
#include <memory>
#include <mutex>

#include "base/fork.h"

namespace ommat {
namespace {

class RendererPool {
 public:
  struct Slot {
    const Document* document = nullptr;
    std::unique_ptr<PdfRenderer> renderer;
    bool is_busy = true;
  };
  using Slots = std::list<Slot>;

  Slots::iterator take(const Document& document, const Deadline& deadline) {
    Slots evicted;  // ended after the mutex is released
    std::unique_lock lock(mutex_);
    const auto idle = [this] { return std::ranges::find(slots_, false, &Slot::is_busy); };
    const auto can_go_on = [&] {
      const auto own = slot_of(document);
      return own != slots_.end() ? !own->is_busy : slots_.size() < kMaxRenderers || idle() != slots_.end();
    };
    if (!freed_.wait_until(lock, deadline.stop, deadline.at, can_go_on)) {
      if (deadline.stop.stop_requested()) throw cancelled();
      throw Error(Fault::overloaded,
                  fmt::format("{}: the PDF renderers are busy with other pages; try again", document.name()));
    }
    if (const auto own = slot_of(document); own != slots_.end()) {
      own->is_busy = true;
      return own;
    }
    if (slots_.size() == kMaxRenderers) evicted.splice(evicted.end(), slots_, idle());
    return slots_.insert(slots_.end(), Slot{.document = &document});
  }

  void give_back(Slots::iterator slot) {
    if (slot->renderer && slot->renderer->is_spent()) slot->renderer.reset();
    const std::scoped_lock lock(mutex_);
    slot->is_busy = false;
    slots_.splice(slots_.end(), slots_, slot);
    if (!slot->renderer) slots_.erase(slot);
    freed_.notify_all();
  }

  void end(const Document& document) {
    Slots ended;
    const std::scoped_lock lock(mutex_);
    if (const auto own = slot_of(document); own != slots_.end()) ended.splice(ended.end(), slots_, own);
  }

 private:
  Slots::iterator slot_of(const Document& document) { return std::ranges::find(slots_, &document, &Slot::document); }

  std::mutex mutex_;
  std::condition_variable_any freed_;
  Slots slots_;  // the least recently used first
};

// A forked child starts its own renderers. The pool is never destroyed, since documents may outlive main().
RendererPool& renderer_pool() {
  static std::mutex mutex;
  const ForkSafeLock lock(mutex);
  static auto* const pool = new ProcessOwned<RendererPool>();
  return pool->get() != nullptr ? *pool->get() : *pool->reset(std::make_unique<RendererPool>());
}

void use_renderer_once(const Document& document, const Deadline& deadline,
                       const std::function<void(PdfRenderer&)>& use) {
  RendererPool& pool = renderer_pool();
  const auto slot = pool.take(document, deadline);
  try {
    if (!slot->renderer) slot->renderer = std::make_unique<PdfRenderer>(document, deadline);
    use(*slot->renderer);
  } catch (...) {
    pool.give_back(slot);
    throw;
  }
  pool.give_back(slot);
}

}  // namespace

void with_renderer(const Document& document, const Deadline& deadline, const std::function<void(PdfRenderer&)>& use) {
  try {
    use_renderer_once(document, deadline, use);
  } catch (const RendererDied&) {
    use_renderer_once(document, deadline, use);
  }
}

void end_renderer_of(const Document& document) { renderer_pool().end(document); }

}  // namespace ommat
