#include "base/fork.h"

#include <pthread.h>

#include <atomic>
#include <chrono>
#include <thread>

namespace ommat {
namespace {

// Counters, since a child may not unlock a read-write lock that its parent took.
constinit std::atomic<int> forks_waiting;
constinit std::atomic<int> fork_delays;
constinit std::atomic<std::uint64_t> forks_behind;

void wait_for_zero(const std::atomic<int>& count) {
  while (count > 0) std::this_thread::sleep_for(std::chrono::microseconds(100));
}

void before_fork() {
  ++forks_waiting;
  wait_for_zero(fork_delays);
}

void after_fork_in_parent() { --forks_waiting; }

void after_fork_in_child() {
  forks_waiting = 0;
  fork_delays = 0;
  ++forks_behind;
}

[[maybe_unused]] const int kForksWatched = pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);

}  // namespace

std::uint64_t fork_generation() { return forks_behind; }

ForkDelay::ForkDelay(bool wanted) : wanted_(wanted) {
  while (wanted_) {
    ++fork_delays;
    if (forks_waiting == 0) return;
    --fork_delays;
    wait_for_zero(forks_waiting);
  }
}

ForkDelay::~ForkDelay() {
  if (wanted_) --fork_delays;
}

}  // namespace ommat
