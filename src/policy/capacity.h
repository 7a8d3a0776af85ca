#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace ommat {

// A number exactly as it was written: `digits` / 10^`places`.
struct Decimal {
  std::uint64_t digits = 0;
  int places = 0;

  bool operator==(const Decimal&) const = default;
};

inline constexpr int kMaxDecimalPlaces = 16;

// Reads "3", "2.5" or "1.2e6", of at most 18 digits and kMaxDecimalPlaces places. It takes no sign.
std::optional<Decimal> parse_decimal(std::string_view text);
std::string format_decimal(Decimal number);

struct Workload {
  std::uint64_t daily_requests = 0;
  Decimal peak_factor{1};
  Decimal tokens_per_request;
  Decimal headroom_percent;
  Decimal tokens_per_second;  // of one machine
  std::uint64_t bytes_per_request = 0;
  Decimal retention_days;
  std::uint64_t copies = 1;
};

// Each figure is exact until it is rounded up, once. One past 2^63 - 1 throws bad_input.
std::uint64_t peak_requests_per_second(const Workload& load);
std::uint64_t machines_needed(const Workload& load);
std::uint64_t storage_bytes_needed(const Workload& load);

}  // namespace ommat
