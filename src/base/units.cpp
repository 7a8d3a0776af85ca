#include "base/units.h"

#include <array>
#include <format>

namespace ommat {

std::string format_size(std::uint64_t bytes) {
  if (bytes < kKiB) return std::format("{} B", bytes);
  constexpr std::array kUnits = {"KiB", "MiB", "GiB", "TiB"};
  double value = static_cast<double>(bytes) / kKiB;
  std::size_t unit = 0;
  for (; value >= kKiB && unit + 1 < kUnits.size(); ++unit) value /= kKiB;
  return std::format("{:.1f} {}", value, kUnits[unit]);
}

}  // namespace ommat
