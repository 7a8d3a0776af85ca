#pragma once

#include <chrono>

namespace ommat {

using Clock = std::chrono::steady_clock;
using Instant = Clock::time_point;
using Duration = Clock::duration;

inline double seconds_in(Duration duration) { return std::chrono::duration<double>(duration).count(); }

}  // namespace ommat
