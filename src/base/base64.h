#pragma once

#include <string>

#include "base/bytes.h"
#include "base/units.h"

namespace ommat {

constexpr std::size_t base64_bytes(std::size_t bytes) { return divide_up(bytes, 3) * 4; }

// `prefix`, then `bytes` in the standard alphabet with padding.
std::string to_base64(ByteView bytes, std::string prefix = {});

}  // namespace ommat
