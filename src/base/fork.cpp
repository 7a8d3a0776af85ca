#include "base/fork.h"

#include <pthread.h>

#include <chrono>
#include <thread>

#include "base/time.h"

namespace ommat {
namespace {

void wait_for_zero(const std::atomic<int>& count, Instant deadline = Instant::max()) {
  while (count > 0 && Clock::now() < deadline) std::this_thread::sleep_for(std::chrono::microseconds(100));
}

// A read-write lock with fork() as its writer. It is made of counters, since a child may not unlock its parent's lock.
struct ForkGate {
  std::atomic<int> holders;
  std::atomic<int> forks;

  std::atomic<int>* hold() {
    for (++holders; forks > 0; ++holders) {
      --holders;
      wait_for_zero(forks);
    }
    return &holders;
  }

  void close(Instant deadline) {
    ++forks;
    wait_for_zero(holders, deadline);
  }
};

constinit ForkGate blocking_gate;
constinit ForkGate brief_gate;
constinit std::atomic<std::uint64_t> generation_of_process;

// In this order, since a holder of the first gate may still need the second.
void before_fork() {
  blocking_gate.close(Clock::now() + std::chrono::seconds(2));
  brief_gate.close(Instant::max());
}

void after_fork_in_parent() {
  for (ForkGate* gate : {&brief_gate, &blocking_gate}) --gate->forks;
}

void after_fork_in_child() {
  for (ForkGate* gate : {&brief_gate, &blocking_gate}) gate->holders = gate->forks = 0;
  ++generation_of_process;
}

[[maybe_unused]] const int kForksWatched = pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);

}  // namespace

std::uint64_t fork_generation() { return generation_of_process; }

ForkDelay::ForkDelay(bool wanted) : holders_(wanted ? brief_gate.hold() : nullptr) {}
ForkDelay::ForkDelay(MayBlock) : holders_(blocking_gate.hold()) {}

ForkDelay::~ForkDelay() {
  if (holders_ != nullptr) --*holders_;
}

}  // namespace ommat
