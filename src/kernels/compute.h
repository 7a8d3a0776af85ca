#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <memory>
#include <mutex>
#include <span>
#include <thread>
#include <vector>

#include "base/threads.h"
#include "base/units.h"
#include "kernels/kernel_set.h"
#include "kernels/memory.h"

namespace ommat {

// The pool of compute threads, with the kernels' working memory. One thread drives it and works alongside.
class Compute {
 public:
  explicit Compute(int threads);
  // The kernels' vectors must be those in use.
  Compute(int threads, const KernelSet& kernels);
  ~Compute();
  Compute(const Compute&) = delete;
  Compute& operator=(const Compute&) = delete;

  // For a team, its fair share of them, which grows as other teams end.
  [[nodiscard]] std::size_t threads() const {
    if (lender_ == nullptr) return own_.size();
    return divide_up(lender_->own_.size(), std::max<std::size_t>(lender_->running_teams_, 1));
  }
  [[nodiscard]] const KernelSet& kernels() const { return kernels_; }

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
    const BlockRows limits = kernels_.amx == Amx::none ? kVectorBlock : kAmxBlock;
    const std::size_t units = divide_up(rows, limits.unit);
    const std::size_t share = threads();
    if (units < limits.least / limits.unit * share) return body(*this, 0, rows, whole_);
    const std::size_t blocks = round_up(divide_up(rows, limits.most), share);
    for_each(blocks, [&](std::size_t block, Scratch& scratch) {
      const std::size_t first = units * block / blocks * limits.unit;
      body(single_thread_pool(scratch), first, std::min(rows, units * (block + 1) / blocks * limits.unit) - first,
           scratch);
    });
  }

  // Runs independent jobs side by side: calls `body(i)`, which drives `*teams[i]` as it would this pool. A team is a
  // pool of one thread that borrows this one's. Each gets a thread to drive it, and the others take any team's tasks,
  // so a barrier holds up only its own job.
  template <typename Body>
  void for_each_team(std::span<Compute* const> teams, const Body& body) {
    run_teams(teams, &body,
              [](const void* context, std::size_t team, Scratch&) { (*static_cast<const Body*>(context))(team); });
  }

  // Memory that all the tasks of one kernel see.
  Scratch& shared() { return shared_; }

 private:
  using Call = void (*)(const void* context, std::size_t task, Scratch& scratch);

  // A block reads all the weights, so it needs enough rows to pay for that: more, the faster they are multiplied.
  struct BlockRows {
    std::size_t unit, least, most;
  };
  static constexpr BlockRows kVectorBlock = {.unit = 6, .least = 24, .most = 48};
  static constexpr BlockRows kAmxBlock = {.unit = 32, .least = 64, .most = 256};

  Compute& single_thread_pool(const Scratch& own);
  void run(std::size_t tasks, const void* context, Call call);
  void run_teams(std::span<Compute* const> teams, const void* context, Call call);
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
  std::atomic<std::uint32_t> wake_count_ = 0;
  std::atomic<bool> stopping_ = false;
  std::atomic<std::size_t> running_teams_ = 0;

  const KernelSet kernels_;
  Compute* lender_ = nullptr;  // of a team's threads and their scratch
  Scratch* driver_ = nullptr;  // the scratch of the thread that drives this
  std::mutex error_mutex_;
  std::exception_ptr error_;
  Scratch shared_;
  Scratch whole_;
  std::vector<Scratch> own_;
  std::vector<std::unique_ptr<Compute>> single_thread_pools_;  // for each thread, a pool of itself alone
  std::vector<std::thread> workers_;
};

}  // namespace ommat
