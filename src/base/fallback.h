#pragma once

#include <type_traits>

#include "base/error.h"

namespace ommat {

// What `read` returns, or `fallback` if the input is bad. Failures and interruptions still throw.
template <typename Read, typename Value = std::invoke_result_t<Read>>
Value unless_bad_input(const Read& read, Value fallback = {}) {
  try {
    return read();
  } catch (const Error& error) {
    if (error.fault() != Fault::bad_input) throw;
    return fallback;
  }
}

}  // namespace ommat
