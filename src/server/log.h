#pragma once

#include <string_view>

namespace ommat {

// A line with the time on standard error. It never waits: if nobody reads them, the oldest lines are dropped.
void log_line(std::string_view text);

}  // namespace ommat
