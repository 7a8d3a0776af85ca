#include "cli/interrupt.h"

#include <csignal>
#include <cstdlib>
#include <thread>

#include "cli/exit_code.h"

namespace ommat {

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
    source.request_stop();
    sigwait(&signals, &signal);
    std::_Exit(kExitInterrupted);
  }).detach();
  return source.get_token();
}

}  // namespace ommat
