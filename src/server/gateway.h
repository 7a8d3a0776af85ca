#pragma once

#include <functional>
#include <stop_token>
#include <string>

#include "base/events.h"
#include "base/request.h"
#include "server/http/exchange.h"

namespace ommat {

// The routes' one door to the backend. It keeps the queue's bound, the keys' limits and the metrics.
class Gateway {
 public:
  virtual ~Gateway() = default;

  [[nodiscard]] virtual std::string model_name() const = 0;

  // For a call that generates nothing: counts it against the key's requests, or throws a 429.
  virtual void count(const Exchange& exchange) = 0;

  // Salts the request with the caller, gets its files, weighs it, checks the queue and the key's limits, and decodes
  // its media, perhaps on another thread. A refusal is sent on exchange.reply. Otherwise it calls `on_admitted` with
  // the cap on a choice's tokens, and the sink that this returns gets the request's events. Stopping `stop` cancels the
  // work.
  virtual void submit(const Exchange& exchange, Request request, std::stop_token stop,
                      std::function<EventSink(std::size_t max_tokens)> on_admitted) = 0;
};

}  // namespace ommat
