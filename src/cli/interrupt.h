#pragma once

#include <stop_token>

namespace ommat {

// From now on, the first Ctrl-C or SIGTERM stops the token and a second ends the process. Call it before any other
// thread starts.
std::stop_token stop_on_interrupt();

// Whether the token was stopped by SIGTERM and not by Ctrl-C.
bool stopped_by_sigterm();

}  // namespace ommat
