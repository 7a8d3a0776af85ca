#include <cmath>
#include <optional>

#include "base/bytes.h"
#include "base/clock_time.h"
#include "fuzzer.h"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace ommat;
  const std::optional<double> seconds = parse_duration(as_text(ByteView(data, size)));
  if (!seconds) return 0;
  fuzz::require(*seconds >= 0, "a duration is a number, and not negative");
  const std::optional<double> shown = parse_duration(format_clock(*seconds));
  fuzz::require(shown && (*seconds > 1e9 || std::abs(*shown - *seconds) < 1), "a clock reads back as its time");
  return 0;
}
