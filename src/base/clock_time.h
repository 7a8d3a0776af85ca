#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace ommat {

// A time in a video, as players show it: "0:07", "3:30", "1:02:03". Fractions of a second are dropped.
std::string format_clock(double seconds);

// Reads "2s", "0.5 s", "250ms", "1.5min", "1h" or "3:30" as seconds. A bare number is none of these.
std::optional<double> parse_duration(std::string_view text);

}  // namespace ommat
