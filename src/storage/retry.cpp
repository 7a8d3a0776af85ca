#include "storage/retry.h"

#include <algorithm>
#include <cstdio>

#include "base/ascii.h"

namespace ommat {
namespace {

constexpr std::chrono::seconds kLongestAskedWait{310};  // The Hub's rate limits reset every 5 minutes.
constexpr std::chrono::seconds kAnnouncedWait{20};

// RateLimit: "resolvers";r=0;t=SECONDS
std::optional<std::chrono::milliseconds> rate_limit_reset(const HttpResponse& response) {
  const std::string_view limit = response.header("ratelimit");
  const std::size_t at = limit.find("t=");
  if (response.status != 429 || at == std::string_view::npos) return std::nullopt;
  const auto seconds = ascii::to_number(limit.substr(at + 2, limit.find_first_of(";, ", at) - at - 2));
  if (!seconds) return std::nullopt;
  // At least a second, or all retries could be spent within the last one.
  return std::chrono::seconds(std::clamp<std::uint64_t>(*seconds, 1, kLongestAskedWait.count()));
}

}  // namespace

std::optional<std::chrono::milliseconds> retry_after(const HttpResponse& response, std::chrono::seconds longest) {
  const std::optional<std::uint64_t> seconds = ascii::to_number(response.header("retry-after"));
  if (!seconds) return std::nullopt;
  return std::chrono::seconds(std::min(*seconds, static_cast<std::uint64_t>(longest.count())));
}

std::optional<std::chrono::milliseconds> announce_asked_wait(const HttpResponse& response, std::string_view name) {
  std::optional<std::chrono::milliseconds> wait = retry_after(response, kLongestAskedWait);
  if (!wait) wait = rate_limit_reset(response);
  if (wait && *wait >= kAnnouncedWait) {
    std::fputs(fmt::format("{}: waiting {} s, as the server asks\n", name, wait->count() / 1000).c_str(), stderr);
  }
  return wait;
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
