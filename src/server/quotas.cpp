#include "server/quotas.h"

#include <fmt/format.h>

#include "server/http/http_error.h"

namespace ommat {
namespace {

// As Go writes them, and so OpenAI: 0s, 12ms, 1.5s, 1m0s.
std::string duration_text(Duration duration) {
  const auto milliseconds = ceil<std::chrono::milliseconds>(duration).count();
  if (milliseconds > 0 && milliseconds < 1000) return fmt::format("{}ms", milliseconds);
  const std::string seconds = fmt::format("{:g}s", static_cast<double>(milliseconds % 60'000) / 1000);
  return milliseconds < 60'000 ? seconds : fmt::format("{}m{}", milliseconds / 60'000, seconds);
}

void add_headers(ReplyHeaders& headers, const std::string& what, std::uint64_t limit, std::uint64_t used,
                 Duration reset) {
  if (limit == RateLimits::kNone) return;
  headers.emplace_back("x-ratelimit-limit-" + what, std::to_string(limit));
  headers.emplace_back("x-ratelimit-remaining-" + what, std::to_string(limit - std::min(limit, used)));
  headers.emplace_back("x-ratelimit-reset-" + what, duration_text(reset));
}

ReplyHeaders headers_for(const RateLimits& limits, const RateLimiter::Used& used, Instant now) {
  ReplyHeaders headers;
  add_headers(headers, "requests", limits.requests, used.requests, used.requests_clear_at - now);
  add_headers(headers, "tokens", limits.tokens, used.tokens, used.tokens_clear_at - now);
  return headers;
}

std::string window_of(const Caller& caller) { return (caller.is_batch ? "batch:" : "direct:") + caller.name; }

HttpError refusal(const RateLimits& limits, const RateLimiter::Used& used, std::uint64_t tokens,
                  std::optional<Instant> retry_at, Instant now) {
  HttpError error(429, "rate_limit_exceeded", "");
  if (!retry_at) {
    error.can_never_pass = true;
    error.message = fmt::format(
        "the request needs at least {} tokens for its prompt and its longest answers, and this key has {} a minute; "
        "shorten the prompt or lower max_tokens",
        tokens, limits.tokens);
    return error;
  }
  error.retry_after = *retry_at - now;
  const std::string cause =
      used.requests >= limits.requests
          ? fmt::format("this key has used its {} requests a minute", limits.requests)
          : fmt::format("this key has used {} of its {} tokens a minute, and the request needs at least {}",
                        used.tokens, limits.tokens, tokens);
  error.message = fmt::format("{}; try again in {}", cause, duration_text(*error.retry_after));
  return error;
}

}  // namespace

Quotas::Quotas(const ServerConfig& config) : defaults_(config.default_limits) {
  for (const ApiKey& key : config.keys) limits_[key.name] = key.limits;
}

const RateLimits& Quotas::limits_of(const Caller& caller) const {
  const auto found = limits_.find(caller.name);
  const KeyLimits& limits = found == limits_.end() ? defaults_ : found->second;
  return caller.is_batch ? limits.batch_lines : limits.direct;
}

void Quotas::describe(const Caller& caller, Reply& reply) {
  const std::lock_guard lock(mutex_);
  const Instant now = Clock::now();
  reply.set_headers(headers_for(limits_of(caller), limiter_.used(window_of(caller), now), now));
}

RateLimiter::Id Quotas::reserve(const Caller& caller, std::uint64_t tokens, Reply& reply) {
  const RateLimits& limits = limits_of(caller);
  const std::lock_guard lock(mutex_);
  const Instant now = Clock::now();
  const std::optional<RateLimiter::Id> id = limiter_.reserve(window_of(caller), limits, tokens, now);
  const RateLimiter::Used used = limiter_.used(window_of(caller), now);
  reply.set_headers(headers_for(limits, used, now));
  if (!id) throw refusal(limits, used, tokens, limiter_.fits_at(window_of(caller), limits, tokens, now), now);
  return *id;
}

void Quotas::settle(RateLimiter::Id id, std::uint64_t tokens) {
  const std::lock_guard lock(mutex_);
  limiter_.settle(id, tokens, Clock::now());
}

void Quotas::refuse_early_if_over_limit(const Caller& caller, std::uint64_t least_tokens) {
  const RateLimits& limits = limits_of(caller);
  const std::lock_guard lock(mutex_);
  const Instant now = Clock::now();
  std::optional<Instant> retry_at = limiter_.fits_at(window_of(caller), limits, least_tokens, now);
  if (retry_at == now) return;
  if (retry_at && limits.tokens != RateLimits::kNone) {
    retry_at = limiter_.fits_at(window_of(caller), limits, limits.tokens, now);
  }
  throw refusal(limits, limiter_.used(window_of(caller), now), least_tokens, retry_at, now);
}

}  // namespace ommat
