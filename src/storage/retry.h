#pragma once

#include <atomic>
#include <chrono>
#include <functional>
#include <optional>
#include <string_view>

#include "storage/http.h"

namespace ommat {

// Whether the same request may succeed later.
constexpr bool is_temporary_status(int status) { return status == 408 || status == 429 || status >= 500; }

// Exponential back-off: no wait before any failure, `first` after one, and twice as long after each further one.
constexpr std::chrono::milliseconds backoff(std::chrono::milliseconds first, int failures) {
  return first * ((1 << failures) / 2);
}

// The Retry-After header, up to `longest`.
std::optional<std::chrono::milliseconds> retry_after(const HttpResponse& response, std::chrono::seconds longest);

// What a store or the Hub asks for, in Retry-After or, with a 429, in RateLimit. A long wait is announced on standard
// error, after `name`.
std::optional<std::chrono::milliseconds> announce_asked_wait(const HttpResponse& response, std::string_view name);

struct RetryPolicy {
  int max_retries = 0;            // in a row
  int max_retries_unreached = 0;  // fewer, so that a wrong address or a missing network is reported soon
  bool (*is_temporary)(int status) = is_temporary_status;
  // Sleeps before the next attempt. After a network error, `response` is empty.
  std::function<void(int failures, const HttpResponse& response)> wait;
};

// Calls `attempt` until its status is not temporary or the retries run out, and returns or throws what the last call
// did. `reached` records that the server has answered. An attempt that raises `progress` resets the count of failures.
HttpResponse with_retries(const RetryPolicy& policy, const std::function<HttpResponse()>& attempt,
                          std::atomic<bool>& reached, const std::uint64_t& progress);

}  // namespace ommat
