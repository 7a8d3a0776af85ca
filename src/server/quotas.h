#pragma once

#include <mutex>
#include <string>
#include <unordered_map>

#include "policy/rate_limiter.h"
#include "server/config.h"
#include "server/http/exchange.h"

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

  // Throws a 429 if a request that is not yet weighed, but has at least these tokens, is sure to get one. The retry
  // time is one at which it passes whatever it weighs.
  void refuse_if_hopeless(const Caller& caller, std::uint64_t least_tokens);

 private:
  RateLimits defaults_;
  std::unordered_map<std::string, RateLimits> limits_;
  std::mutex mutex_;  // The clock is read under it, so that the limiter's time never goes back.
  RateLimiter limiter_;
};

}  // namespace ommat
