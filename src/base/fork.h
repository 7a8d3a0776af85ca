#pragma once

#include <cstdint>
#include <mutex>

// A forked child has its parent's memory but none of its threads, so a lock that one of them held stays locked.
namespace ommat {

// Differs between a process and each of its ancestors.
std::uint64_t fork_generation();

// No fork() happens while one exists. A thread may have only one, and must not block meanwhile.
class ForkDelay {
 public:
  explicit ForkDelay(bool wanted = true);
  ForkDelay(const ForkDelay&) = delete;
  ForkDelay& operator=(const ForkDelay&) = delete;
  ~ForkDelay();

 private:
  bool wanted_;
};

// A child finds a mutex unlocked, and its data whole, if it is only ever locked by this.
class ForkSafeLock {
 public:
  explicit ForkSafeLock(std::mutex& mutex) : lock_(mutex) {}

 private:
  ForkDelay delay_;
  std::scoped_lock<std::mutex> lock_;
};

}  // namespace ommat
