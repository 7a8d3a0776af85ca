#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "base/units.h"
#include "kernels/memory.h"

namespace ommat {

inline constexpr int kMaxThreads = 1024;

// The pool of compute threads, with the kernels' working memory. One thread drives it and works alongside.
class Compute {
 public:
  explicit Compute(int threads);
  ~Compute();
  Compute(const Compute&) = delete;
  Compute& operator=(const Compute&) = delete;

  [[nodiscard]] std::size_t threads() const { return own_.size(); }

  // Calls `body(task, scratch)` for each task below `tasks`, on whichever thread is free, with that thread's scratch.
  // Returns when all are done, and throws what the first to fail threw.
  template <typename Body>
  void for_each(std::size_t tasks, const Body& body) {
    run(tasks, &body, [](const void* context, std::size_t task, Scratch& scratch) {
      (*static_cast<const Body*>(context))(task, scratch);
    });
  }

  // Calls `body(row)` for each row, in runs long enough to be worth a thread.
  template <typename Body>
  void for_each_row(std::size_t rows, const Body& body) {
    constexpr std::size_t kRun = 16;
    for_each((rows + kRun - 1) / kRun, [&](std::size_t task, Scratch&) {
      for (std::size_t row = task * kRun; row < rows && row < (task + 1) * kRun; ++row) body(row);
    });
  }

  // Takes independent rows through several kernels: calls `body(compute, first, count, scratch)` for blocks of them.
  // A block stays in one thread's cache all the way, with no barrier between its kernels. With too many threads for
  // that, all the rows are one block, and each kernel divides its own work.
  template <typename Body>
  void for_each_block(std::size_t rows, const Body& body) {
    const std::size_t units = divide_up(rows, kRowUnit);
    if (units < kLeastBlockUnits * threads()) return body(*this, 0, rows, whole_);
    const std::size_t blocks = round_up(divide_up(units, kMostBlockUnits), threads());
    for_each(blocks, [&](std::size_t block, Scratch& scratch) {
      const std::size_t first = units * block / blocks * kRowUnit;
      body(alone_with(scratch), first, std::min(rows, units * (block + 1) / blocks * kRowUnit) - first, scratch);
    });
  }

  // Memory that all the tasks of one kernel see.
  Scratch& shared() { return shared_; }

 private:
  using Call = void (*)(const void* context, std::size_t task, Scratch& scratch);

  // A block reads all the weights, so it needs enough rows to pay for that.
  static constexpr std::size_t kRowUnit = 6;
  static constexpr std::size_t kLeastBlockUnits = 4;
  static constexpr std::size_t kMostBlockUnits = 8;

  Compute& alone_with(const Scratch& own);
  void run(std::size_t tasks, const void* context, Call call);
  bool take_tasks(Scratch& scratch);
  void serve(Scratch& scratch);
  void wake_workers();
  void stop_workers();

  // A thread reads these only while it holds a task, and the job cannot end until it gives that back.
  Call call_ = nullptr;
  const void* context_ = nullptr;
  std::size_t tasks_ = 0;
  std::atomic<std::size_t> unclaimed_ = 0;
  alignas(kCacheLine) std::atomic<std::size_t> unfinished_ = 0;
  alignas(kCacheLine) std::atomic<int> sleepers_ = 0;
  std::atomic<std::uint32_t> alarm_ = 0;
  std::atomic<bool> stopping_ = false;

  std::mutex error_mutex_;
  std::exception_ptr error_;
  Scratch shared_;
  Scratch whole_;
  std::vector<Scratch> own_;
  std::vector<std::unique_ptr<Compute>> alone_;  // for each thread, a pool of itself alone
  std::vector<std::thread> workers_;
};

}  // namespace ommat
