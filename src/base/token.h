#pragma once

#include <cstdint>

namespace ommat {

using TokenId = std::int32_t;

}  // namespace ommat
