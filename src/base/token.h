#pragma once

#include <cstdint>

namespace ommat {

using TokenId = std::int32_t;

// The place in KV memory of one token of one prefix.
using Page = std::uint32_t;

}  // namespace ommat
