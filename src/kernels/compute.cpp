#include "kernels/compute.h"

#include <hwy/cache_control.h>

#include <utility>

#include "base/error.h"
#include "base/option.h"
#include "kernels/cpu.h"

namespace ommat {
namespace {

// Decoding starts a job every few microseconds, far sooner than a sleeping thread wakes, so threads spin between jobs.
constexpr int kSpinsBeforeYield = 256;
constexpr int kSpinsBeforeSleep = kSpinsBeforeYield + 1024;

void spin(int spins) {
  if (spins < kSpinsBeforeYield) {
#if HWY_ARCH_ARM_A64
    asm volatile("isb");  // Highway's pause does nothing here
#else
    hwy::Pause();
#endif
  } else {
    std::this_thread::yield();
  }
}

}  // namespace

Compute::Compute(int threads) : Compute(threads, kernels_in_use()) {}

Compute::Compute(int threads, const KernelSet& kernels) : kernels_(kernels) {
  if (threads < 1 || threads > kMaxThreads) {
    throw bad_input("{} threads asked for; give a number from 1 to {}", threads, kMaxThreads);
  }
  own_.resize(static_cast<std::size_t>(threads));
  driver_ = own_.data();
  single_thread_pools_.resize(own_.size());
  try {
    for (std::size_t i = 1; i < own_.size(); ++i) workers_.emplace_back([this, i] { serve(own_[i]); });
  } catch (const std::system_error& error) {
    stop_workers();
    throw failure("cannot start {} threads ({}); ask for fewer with {}", threads, error.what(), option::kThreads);
  }
}

Compute::~Compute() { stop_workers(); }

void Compute::stop_workers() {
  stopping_ = true;
  wake_workers();
  for (std::thread& worker : workers_) worker.join();
}

void Compute::wake_workers() {
  ++wake_count_;
  wake_count_.notify_all();
}

Compute& Compute::single_thread_pool(const Scratch& own) {
  if (lender_ != nullptr) return lender_->single_thread_pool(own);
  std::unique_ptr<Compute>& alone = single_thread_pools_[static_cast<std::size_t>(&own - own_.data())];
  if (!alone) alone = std::make_unique<Compute>(1, kernels_);
  return *alone;
}

void Compute::run(std::size_t tasks, const void* context, Call call) {
  if (tasks <= 1 || (lender_ != nullptr ? lender_ : this)->workers_.empty()) {
    for (std::size_t task = 0; task < tasks; ++task) call(context, task, *driver_);
    return;
  }
  call_ = call;
  context_ = context;
  tasks_ = tasks;
  unfinished_.store(tasks, std::memory_order_relaxed);
  unclaimed_ = tasks;
  if (sleepers_ > 0) wake_workers();

  // Waits for tasks and not for threads, so a worker that the system has not scheduled holds nobody up.
  take_tasks(*driver_);
  for (int spins = 0; unfinished_.load(std::memory_order_acquire) != 0; spins += spins < kSpinsBeforeYield) spin(spins);
  if (error_) std::rethrow_exception(std::exchange(error_, nullptr));
}

// Tasks are claimed in order, so every team has a driver before any thread starts to help.
void Compute::run_teams(std::span<Compute* const> teams, const void* context, Call call) {
  running_teams_ = teams.size();
  const auto drive = [&](std::size_t index, Scratch& scratch) {
    Compute& team = *teams[index];
    team.lender_ = this;
    team.driver_ = &scratch;
    try {
      call(context, index, scratch);
    } catch (...) {
      --running_teams_;
      throw;
    }
    --running_teams_;
  };
  // A helper stays with one team while that has tasks, since the team's data are then in its cache.
  const auto help = [&](std::size_t index, Scratch& scratch) {
    for (int spins = 0; running_teams_ != 0; spins += spins < kSpinsBeforeYield) {
      if (teams[index % teams.size()]->take_tasks(scratch)) {
        spins = 0;
      } else {
        ++index;
        spin(spins);
      }
    }
  };
  for_each(teams.size() + own_.size(), [&](std::size_t task, Scratch& scratch) {
    task < teams.size() ? drive(task, scratch) : help(task, scratch);
  });
}

bool Compute::take_tasks(Scratch& scratch) {
  std::size_t done = 0;
  std::size_t left = unclaimed_.load(std::memory_order_relaxed);
  while (left != 0) {
    if (!unclaimed_.compare_exchange_weak(left, left - 1, std::memory_order_acquire)) continue;
    try {
      call_(context_, tasks_ - left, scratch);
    } catch (...) {
      const std::scoped_lock lock(error_mutex_);
      if (!error_) error_ = std::current_exception();
    }
    ++done;
    left = unclaimed_.load(std::memory_order_relaxed);
  }
  if (done != 0) unfinished_.fetch_sub(done, std::memory_order_release);
  return done != 0;
}

void Compute::serve(Scratch& scratch) {
  for (int spins = 0; !stopping_; ++spins) {
    if (take_tasks(scratch)) {
      spins = 0;
    } else if (spins < kSpinsBeforeSleep) {
      spin(spins);
    } else {
      const std::uint32_t wake_count = wake_count_;
      ++sleepers_;
      if (unclaimed_ == 0 && !stopping_) wake_count_.wait(wake_count);
      --sleepers_;
      spins = 0;
    }
  }
}

}  // namespace ommat
