#pragma once

#include <cstdio>
#include <cstdlib>

#include "base/bytes.h"
#include "base/error.h"

namespace ommat::fuzz {

inline void require(bool holds, const char* claim) {
  if (holds) return;
  std::fprintf(stderr, "this does not hold: %s\n", claim);
  std::abort();
}

// A parser may refuse its input with an Error. Anything else that it throws is a finding.
template <typename Work>
bool succeeds(const Work& work) {
  try {
    work();
    return true;
  } catch (const Error&) {
    return false;
  }
}

}  // namespace ommat::fuzz
