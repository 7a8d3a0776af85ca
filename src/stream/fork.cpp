#include "stream/fork.h"

#include <pthread.h>

#include <atomic>
#include <chrono>
#include <thread>

#include "base/fork.h"
#include "base/time.h"

namespace ommat {
namespace {

// Atomics, since a child could not use a lock or a condition that its parent's threads were waiting on.
std::atomic<int> fork_holds = 0;
std::atomic<int> forks_waiting = 0;

void nap_during_fork() { std::this_thread::sleep_for(std::chrono::microseconds(500)); }

void before_fork() {
  ++forks_waiting;
  const Instant deadline = Clock::now() + std::chrono::seconds(2);
  while (fork_holds > 0 && Clock::now() < deadline) nap_during_fork();
}

}  // namespace

ForkHold::ForkHold() {
  // The handler that is registered last runs first. Ours must, as a holder may still need the locks of storage.
  [[maybe_unused]] static const int registered = [] {
    fork_generation();
    return pthread_atfork(before_fork, [] { --forks_waiting; }, [] { fork_holds = forks_waiting = 0; });
  }();
  for (++fork_holds; forks_waiting > 0; ++fork_holds) {
    --fork_holds;
    while (forks_waiting > 0) nap_during_fork();
  }
}

ForkHold::~ForkHold() { --fork_holds; }

}  // namespace ommat
