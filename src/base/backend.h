#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>

#include "base/events.h"
#include "base/request.h"

namespace ommat {

// A validated request, whose tokens are counted but whose media are not decoded. It may be dropped at any point.
class Ticket {
 public:
  virtual ~Ticket() = default;

  // Media tokens too. An upstream's figure is an estimate until the request finishes.
  [[nodiscard]] virtual std::size_t prompt_tokens() const = 0;

  // The longest that a choice can be: the request's own max_tokens, or else what the context has left.
  [[nodiscard]] virtual std::size_t max_tokens() const = 0;
  // What a choice may spend on reasoning beside those.
  [[nodiscard]] virtual std::size_t max_reasoning_tokens() const { return 0; }

  // Decodes the media on the caller's thread, and throws if they are broken.
  virtual void load(const std::stop_token& stop) = 0;

  // Once, after load(), with at most max_tokens(). It returns at once and does not throw, and the ticket may then go.
  // Stopping `stop` frees the work within a step, and ends the events with Fault::cancelled.
  virtual void start(std::size_t max_tokens, EventSink sink, std::stop_token stop) = 0;
};

struct BackendStats {
  struct Lanes {
    std::size_t interactive = 0;
    std::size_t bulk = 0;
  };

  struct Prefixes {
    std::uint64_t lookups = 0;
    std::uint64_t asked = 0;  // this and the rest count tokens
    std::uint64_t hit = 0;
    std::uint64_t evicted = 0;
    std::size_t resident = 0;
    std::size_t pinned = 0;
  };

  struct Embeddings {
    std::uint64_t hits = 0;
    std::uint64_t computed = 0;
    std::uint64_t evicted = 0;
    std::size_t bytes = 0;
  };

  Lanes waiting;
  Lanes running;
  Prefixes prefixes;
  Embeddings embeddings;
};

// What answers requests: the local engine, or other servers. Any number of threads may call it at once. When it is
// destroyed, the requests that it still has end with Fault::cancelled.
class Backend {
 public:
  virtual ~Backend() = default;

  [[nodiscard]] virtual std::string model_name() const = 0;

  // The most tokens that a prompt and its answer may have together.
  [[nodiscard]] virtual std::size_t context_length() const = 0;

  // Reads no more of the media than their headers. Throws Fault::bad_input or Fault::context_exceeded.
  [[nodiscard]] virtual std::unique_ptr<Ticket> validate(Request request) = 0;

  [[nodiscard]] virtual BackendStats stats() const = 0;
};

}  // namespace ommat
