#include "cli/interrupt.h"

#include <atomic>
#include <csignal>
#include <cstdlib>
#include <thread>

#include "cli/exit_code.h"

namespace ommat {
namespace {

std::atomic<int> first_signal = 0;

}  // namespace

bool stopped_by_sigterm() { return first_signal == SIGTERM; }

std::stop_token stop_on_interrupt() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGINT);
  sigaddset(&signals, SIGTERM);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);

  // A thread and not a handler, since stopping runs callbacks that take locks.
  const std::stop_source source;
  std::thread([signals, source] {
    int signal = 0;
    sigwait(&signals, &signal);
    first_signal = signal;
    source.request_stop();
    sigwait(&signals, &signal);
    std::_Exit(kExitInterrupted);
  }).detach();
  return source.get_token();
}

}  // namespace ommat
