#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "base/request.h"

namespace ommat {

// Everything that affects a job's answers, mostly keyed by Option::flag. An empty value was not given.
using Settings = std::map<std::string, std::string>;

// The system prompt, the limit, the sampling, the schema and the choices of a request; not its seed.
Settings settings_of(const Request& request);

inline const char* detail_name(Detail detail) {
  return detail == Detail::automatic ? "auto" : (detail == Detail::low ? "low" : "high");
}

// The seed of one item's answers, the same in any order and on any machine.
std::uint64_t item_seed(std::uint64_t job_seed, std::string_view id);

}  // namespace ommat
