#include "admission/memory_budget.h"

#include <malloc.h>

#include <algorithm>

#include "base/error.h"
#include "policy/interactive_share.h"

namespace ommat {
namespace {

constexpr std::uint64_t kTrimAfterBytes = 64 * kMiB;

}  // namespace

Reservation& Reservation::operator=(Reservation other) noexcept {
  std::swap(memory_budget_, other.memory_budget_);
  std::swap(bytes_, other.bytes_);
  return *this;
}

Reservation::~Reservation() {
  if (bytes_ > 0) memory_budget_->release(bytes_);
}

Reservation Reservation::split(std::uint64_t bytes) {
  bytes = std::min(bytes, bytes_);
  bytes_ -= bytes;
  return {memory_budget_, bytes};
}

void MemoryBudget::set_budget(std::uint64_t bytes) {
  const std::scoped_lock lock(mutex_);
  budget_ = bytes;
  grant();
}

MemoryBudget::Stats MemoryBudget::stats() const {
  const std::scoped_lock lock(mutex_);
  return {.budget = budget_, .held = held_, .peak = peak_, .waiting = waiters_.size(), .untrimmed = untrimmed_};
}

Reservation MemoryBudget::reserve(std::uint64_t least, std::uint64_t wanted, Lane lane, const std::stop_token& stop) {
  if (least == 0) return {};
  std::unique_lock lock(mutex_);
  Waiter waiter{.least = least,
                .wanted = std::max(least, wanted),
                .interactive_from = Clock::now() + (lane == Lane::bulk ? promote_after_ : Duration())};
  waiters_.push_back(&waiter);
  grant();
  if (granted_.wait(lock, stop, [&] { return waiter.granted > 0; })) return {this, waiter.granted};
  waiters_.remove(&waiter);
  grant();
  throw cancelled();
}

void MemoryBudget::release(std::uint64_t bytes) {
  const std::scoped_lock lock(mutex_);
  held_ -= bytes;
  grant();
  untrimmed_ += bytes;
}

void MemoryBudget::trim_if_due() {
  std::unique_lock lock(mutex_);
  if (untrimmed_ < kTrimAfterBytes) return;
  untrimmed_ = 0;
  lock.unlock();
#ifdef __GLIBC__
  malloc_trim(0);  // small blocks stay in the heaps when they are freed
#endif
}

// An unused budget admits any request, so that lowering it after a request's plan cannot strand that request.
void MemoryBudget::grant() {
  const Instant now = Clock::now();
  while (!waiters_.empty()) {
    const auto first = std::ranges::min_element(waiters_, {}, &Waiter::interactive_from);
    Waiter& waiter = **first;
    const std::uint64_t unused = budget_ - std::min(budget_, held_);
    const std::uint64_t room = waiter.interactive_from <= now ? unused : free_for_bulk(unused, budget_);
    if (waiter.least > room && held_ > 0) return;
    waiter.granted = waiters_.size() == 1 ? std::clamp(room, waiter.least, waiter.wanted) : waiter.least;
    held_ += waiter.granted;
    peak_ = std::max(peak_, held_);
    waiters_.erase(first);
    granted_.notify_all();
  }
}

MemoryBudget& media_budget() {
  // It is never destroyed, since a backend that Python still holds at its exit gives bytes back after that.
  static auto* const memory_budget = new MemoryBudget(kDefaultMediaMemory);
  return *memory_budget;
}

// Left alone, glibc gives each thread a heap of its own and, once a large block is freed, serves ever larger ones from
// the heaps. Each heap then keeps the size of the largest picture that it ever saw. A tile is above this threshold.
void keep_memory_flat() {
#ifdef __GLIBC__
  mallopt(M_ARENA_MAX, 2);
  mallopt(M_MMAP_THRESHOLD, static_cast<int>(512 * kKiB));
  mallopt(M_TRIM_THRESHOLD, static_cast<int>(4 * kMiB));
#endif
}

}  // namespace ommat
