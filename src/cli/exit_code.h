#pragma once

#include "base/error.h"

namespace ommat {

inline constexpr int kExitFailed = 1;
inline constexpr int kExitBadInput = 2;
inline constexpr int kExitInterrupted = 130;

constexpr int exit_code(Fault fault) {
  if (fault == Fault::cancelled) return kExitInterrupted;
  return fault == Fault::failure || fault == Fault::overloaded ? kExitFailed : kExitBadInput;
}

}  // namespace ommat
