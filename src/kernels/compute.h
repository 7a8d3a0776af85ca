#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <mutex>
#include <thread>
#include <vector>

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

  // Memory that all the tasks of one kernel see.
  Scratch& shared() { return shared_; }

 private:
  using Call = void (*)(const void* context, std::size_t task, Scratch& scratch);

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
  std::vector<Scratch> own_;
  std::vector<std::thread> workers_;
};

}  // namespace ommat
