#pragma once

#include <functional>
#include <span>
#include <stop_token>
#include <string>

#include "base/embedder.h"
#include "base/events.h"
#include "base/request.h"
#include "server/http/exchange.h"

namespace ommat {

// Who is calling. On a server without keys there is one caller, whose name is empty.
struct Caller {
  std::string name;
  bool is_batch = false;  // its work has rate limits of its own, or it would use up the key's
};

// One authenticated call of a /v1 route. A route runs on a worker thread, and may throw until it has begun its reply.
struct Exchange {
  Incoming incoming;
  Caller caller;
  std::shared_ptr<Reply> reply;
};

// What the gateway knows of a request that it has admitted.
struct Admitted {
  std::size_t prompt_tokens = 0;
  std::size_t max_tokens = 0;  // of a choice
};

using OnAdmitted = std::function<EventSink(const Admitted&)>;

// All that the routes see of the backend. It enforces the queue's bound, the keys' limits, and records metrics.
class Gateway {
 public:
  using OnEmbedded = std::function<void(std::span<const Embedding> vectors, std::size_t tokens)>;
  using OnCounted = std::function<void(std::size_t prompt_tokens)>;

  virtual ~Gateway() = default;

  [[nodiscard]] virtual std::string model_name() const = 0;
  // Null if the server has none.
  [[nodiscard]] virtual const Embedder* embedder() const = 0;

  // For a call that generates nothing: counts it against the key's requests, or throws a 429.
  virtual void count(const Exchange& exchange) = 0;

  // Salts the request with the caller, gets its files, validates it, checks the queue and the key's limits, and decodes
  // its media, perhaps on another thread. A refusal is sent on exchange.reply. Otherwise it calls `on_admitted`, and
  // the sink that this returns gets the request's events. Stopping `stop` cancels the work.
  virtual void submit(const Exchange& exchange, Request request, std::stop_token stop, OnAdmitted on_admitted) = 0;

  // Gets the request's files and counts its prompt's tokens, even past the context. It costs the key a request.
  virtual void count_tokens(const Exchange& exchange, Request request, OnCounted on_counted) = 0;

  // Takes the parts of the request's only message through the same stages, and then through the embedder. The work is
  // cancelled when the client leaves.
  virtual void embed(const Exchange& exchange, Request request, OnEmbedded on_embedded) = 0;
};

}  // namespace ommat
