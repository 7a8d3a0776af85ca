#pragma once

#include <cstdint>
#include <memory>

#include "base/time.h"
#include "base/units.h"
#include "server/gateway.h"
#include "server/http/exchange.h"

namespace ommat {

namespace openai {
class Store;
}

// Bounds on the responses and stream events that are kept in memory.
struct StoreLimits {
  Duration max_age = std::chrono::hours(1);
  std::uint64_t max_bytes = 256 * kMiB;
};

// OpenAI's routes. Any number of threads may call it at once, and its requests may outlive it.
class OpenAiApi {
 public:
  OpenAiApi(Gateway& gateway, const StoreLimits& limits);

  // Answers every path under /v1/, unknown ones too. It runs on a worker thread.
  void handle(const Exchange& exchange);

  // Forgets what is too old, and cancels abandoned streams. Call it about once a second.
  void expire(Instant now = Clock::now());

 private:
  Gateway& gateway_;
  std::shared_ptr<openai::Store> store_;
};

}  // namespace ommat
