#pragma once

#include <cstddef>
#include <string_view>

#include "base/error.h"

namespace ommat {

// On in every build, since it costs a comparison a call and a wrong shape would give wrong answers. It throws and does
// not abort, so that a server outlives the request.
inline void assert_shape(std::string_view what, std::size_t actual, std::size_t expected) {
  if (actual == expected) return;
  throw failure("internal error: {} is {}, but must be {}; please report this with the model's name", what, actual,
                expected);
}

inline void assert_index(std::string_view what, std::size_t index, std::size_t count) {
  if (index < count) return;
  throw failure("internal error: {} is {}, but must be under {}; please report this with the model's name", what, index,
                count);
}

}  // namespace ommat
