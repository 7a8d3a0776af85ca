#pragma once

#include <cstdint>
#include <stop_token>
#include <string_view>

#include "admission/memory_budget.h"

namespace ommat {

// For frames that are decoded before they are part of any request. Waits in the bulk lane for so many bytes of the
// memory budget, and throws if it can never have them. Release them before making a request.
[[nodiscard]] Reservation reserve_for_decoding(std::string_view name, std::uint64_t bytes, const std::stop_token& stop);

}  // namespace ommat
