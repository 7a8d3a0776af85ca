#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <tuple>
#include <utility>

// A forked child has its parent's memory but none of its threads, so a lock that one of them held stays locked.
namespace ommat {

// Differs between a process and each of its ancestors.
std::uint64_t fork_generation();

// Makes fork() wait while it exists. A thread may have only one of each kind.
class ForkDelay {
 public:
  // fork() waits without a limit, so the thread must not block meanwhile.
  explicit ForkDelay(bool wanted = true);

  // fork() waits two seconds at most. For calls into FFmpeg or Arrow, which may block, and whose process-wide locks
  // would stay locked in a loader's forked worker.
  struct MayBlock {};
  explicit ForkDelay(MayBlock);

  ForkDelay(const ForkDelay&) = delete;
  ForkDelay& operator=(const ForkDelay&) = delete;
  ~ForkDelay();

 private:
  std::atomic<int>* holders_;
};

// A child finds a mutex unlocked, and its data whole, if it is only ever locked by this.
class ForkSafeLock {
 public:
  explicit ForkSafeLock(std::mutex& mutex) : lock_(mutex) {}

 private:
  ForkDelay delay_;
  std::scoped_lock<std::mutex> lock_;
};

// Owns an object that has threads or locks. In a forked child it is empty, and the parent's object is never touched.
template <typename Object>
class ProcessOwned {
 public:
  ProcessOwned() = default;
  ProcessOwned(const ProcessOwned&) = delete;
  ProcessOwned& operator=(const ProcessOwned&) = delete;
  ~ProcessOwned() { reset(); }

  [[nodiscard]] Object* get() const { return generation_ == fork_generation() ? object_.get() : nullptr; }

  Object* reset(std::unique_ptr<Object> object = nullptr) {
    if (std::exchange(generation_, fork_generation()) != fork_generation()) std::ignore = object_.release();
    object_ = std::move(object);
    return object_.get();
  }

 private:
  std::unique_ptr<Object> object_;
  std::uint64_t generation_ = 0;
};

}  // namespace ommat
