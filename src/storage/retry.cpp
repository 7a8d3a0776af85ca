#include "storage/retry.h"

#include "base/ascii.h"

namespace ommat {

std::optional<std::chrono::milliseconds> retry_after(const HttpResponse& response, std::chrono::seconds longest) {
  const std::optional<std::uint64_t> seconds = ascii::to_number(response.header("retry-after"));
  if (!seconds) return std::nullopt;
  return std::chrono::seconds(std::min(*seconds, static_cast<std::uint64_t>(longest.count())));
}

HttpResponse with_retries(const RetryPolicy& policy, const std::function<HttpResponse()>& attempt,
                          std::atomic<bool>& reached, const std::uint64_t& progress) {
  for (int failures = 0;;) {
    const std::uint64_t before = progress;
    HttpResponse response;
    try {
      response = attempt();
      reached = true;
      if (!policy.is_temporary(response.status) || ++failures > policy.max_retries) return response;
    } catch (const NetworkError& error) {
      failures = progress > before ? 0 : failures + 1;
      const bool unreached = error.kind() == NetworkError::Kind::unreachable && !reached;
      const int limit = unreached ? policy.max_retries_unreached : policy.max_retries;
      if (error.kind() == NetworkError::Kind::rejected || failures > limit) throw;
    }
    policy.wait(failures, response);
  }
}

}  // namespace ommat
