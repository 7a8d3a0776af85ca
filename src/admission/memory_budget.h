#pragma once

#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <list>
#include <mutex>
#include <stop_token>
#include <utility>

#include "base/request.h"
#include "base/time.h"
#include "base/units.h"

namespace ommat {

inline constexpr std::uint64_t kDefaultMediaMemory = kGiB;

class MemoryBudget;

// Bytes of a budget, which are released when this is destroyed. Free the memory first.
class Reservation {
 public:
  Reservation() = default;
  Reservation(Reservation&& other) noexcept
      : memory_budget_(other.memory_budget_), bytes_(std::exchange(other.bytes_, 0)) {}
  Reservation& operator=(Reservation other) noexcept;
  ~Reservation();

  [[nodiscard]] std::uint64_t bytes() const { return bytes_; }

  // Moves so many of its bytes, or all that it has, into a reservation of their own.
  [[nodiscard]] Reservation split(std::uint64_t bytes);

 private:
  friend class MemoryBudget;

  Reservation(MemoryBudget* memory_budget, std::uint64_t bytes) : memory_budget_(memory_budget), bytes_(bytes) {}

  MemoryBudget* memory_budget_ = nullptr;
  std::uint64_t bytes_ = 0;
};

// Shares a budget of memory among requests. Any thread may use it. A reservation never grows, so nothing deadlocks as
// long as whoever waits here holds none that only they can end.
//
// Interactive requests go first, and each lane is first in, first out. Bulk requests leave a quarter of the budget
// free, unless they are alone. One that has waited `promote_after` counts as an interactive one that arrived then.
class MemoryBudget {
 public:
  struct Stats {
    std::uint64_t budget = 0;
    std::uint64_t held = 0;
    std::uint64_t peak = 0;
    std::size_t waiting = 0;
    std::uint64_t untrimmed = 0;
  };

  explicit MemoryBudget(std::uint64_t budget, Duration promote_after = std::chrono::seconds(60))
      : budget_(budget), promote_after_(promote_after) {}

  void set_budget(std::uint64_t bytes);
  [[nodiscard]] Stats stats() const;

  // Waits for `least` bytes, and adds what is free, up to `wanted`, if nobody else waits. Throws Fault::cancelled.
  [[nodiscard]] Reservation reserve(std::uint64_t least, std::uint64_t wanted, Lane lane, const std::stop_token& stop);

  // Hands the heaps' free pages back to the system, once enough has been released. That takes milliseconds, so it is
  // left to the threads that decode: a release may come on the engine's.
  void trim_if_due();

 private:
  friend class Reservation;

  struct Waiter {
    std::uint64_t least = 0;
    std::uint64_t wanted = 0;
    Instant interactive_from;
    std::uint64_t granted = 0;
  };

  void release(std::uint64_t bytes);
  void grant();  // needs the mutex held

  mutable std::mutex mutex_;
  std::condition_variable_any granted_;
  std::list<Waiter*> waiters_;  // in the order of arrival
  std::uint64_t budget_;
  Duration promote_after_;
  std::uint64_t held_ = 0;
  std::uint64_t peak_ = 0;
  std::uint64_t untrimmed_ = 0;  // given back since the heaps were last trimmed
};

// The one for all decoded media of this process.
MemoryBudget& media_budget();

// Has the allocator hand large blocks back to the system as soon as they are freed. It holds for the whole process, so
// a library leaves it to the program.
void keep_memory_flat();

}  // namespace ommat
