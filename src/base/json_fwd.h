#pragma once

#include <nlohmann/json_fwd.hpp>

namespace ommat {

// Keys keep their order, as they do in Python, so chat templates see what the oracle's see.
using Json = nlohmann::ordered_json;

}  // namespace ommat
