#pragma once

#include <mutex>
#include <string>
#include <unordered_map>

#include "policy/rate_limiter.h"
#include "server/config.h"
#include "server/gateway.h"

namespace ommat {

// The keys' rate limits, on the real clock and in OpenAI's headers. Any thread may call it.
class Quotas {
 public:
  explicit Quotas(const ServerConfig& config);

  [[nodiscard]] const RateLimits& limits_of(const Caller& caller) const;

  // Sets the x-ratelimit headers.
  void describe(const Caller& caller, Reply& reply);

  // Records a request, or throws a 429. Either way it sets the headers.
  RateLimiter::Id reserve(const Caller& caller, std::uint64_t tokens, Reply& reply);
  void settle(RateLimiter::Id id, std::uint64_t tokens);

  // Throws a 429 before a request's tokens are counted, if even `least_tokens` would not fit. The retry time is then
  // one at which a request of any size passes.
  void refuse_early_if_over_limit(const Caller& caller, std::uint64_t least_tokens);

 private:
  KeyLimits defaults_;
  std::unordered_map<std::string, KeyLimits> limits_;
  std::mutex mutex_;  // The clock is read under it, so that the limiter's time never goes back.
  RateLimiter limiter_;
};

}  // namespace ommat
