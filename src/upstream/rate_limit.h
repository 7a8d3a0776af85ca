#pragma once

#include <algorithm>
#include <chrono>
#include <optional>

#include "storage/retry.h"

namespace ommat::upstream {

// How a bulk request waits out HTTP 429. Services count by the minute, and count refused requests too.
class RateLimitWaits {
 public:
  // Two windows, since other requests may use up the first.
  static constexpr std::chrono::milliseconds kMostInAll = std::chrono::seconds(130);

  // `asked` is the server's own figure, or 0. Nothing once the waits would add up to too much, as for a daily quota.
  std::optional<std::chrono::milliseconds> next(std::chrono::milliseconds asked) {
    constexpr std::chrono::milliseconds kFirst{250};
    constexpr int kMostDoublings = 7;  // 16 s
    const std::chrono::milliseconds wait = std::max(asked, backoff(kFirst, std::min(++count_, kMostDoublings)));
    waited_ += wait;
    return waited_ <= kMostInAll ? std::optional(wait) : std::nullopt;
  }

 private:
  int count_ = 0;
  std::chrono::milliseconds waited_{};
};

}  // namespace ommat::upstream
