#pragma once

#include <cstdint>
#include <string_view>

#include "base/json_fwd.h"

namespace ommat {

// A parsed value takes far more memory than its text, and an object takes time in the square of its members.
struct JsonLimits {
  std::size_t values = SIZE_MAX;   // inside the outermost one
  std::size_t members = SIZE_MAX;  // of one object
};

Json parse_json(std::string_view text, std::string_view name, const JsonLimits& limits);

}  // namespace ommat
