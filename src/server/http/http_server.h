#pragma once

#include <memory>
#include <optional>
#include <string>

#include "base/time.h"
#include "base/units.h"
#include "server/http/byte_budget.h"
#include "server/http/exchange.h"

namespace ommat {

struct HttpLimits {
  std::size_t max_connections = 4096;
  std::uint64_t max_header_bytes = 32 * kKiB;
  std::uint64_t max_body_bytes = 64 * kMiB;
  std::uint64_t max_unread_bytes = 16 * kMiB;  // of a stream
  Duration client_timeout = std::chrono::seconds(30);
  Duration idle_timeout = std::chrono::seconds(75);
  Duration keep_alive_interval = std::chrono::seconds(10);
};

// A finished request, for the log and the metrics.
struct RequestRecord {
  static constexpr int kClientLeft = 499;

  std::string id;
  std::string peer;
  std::string method;  // this and the path are the client's text
  std::string path;
  std::string caller;
  int status = kClientLeft;
  std::string refusal;
  bool whole = false;  // all of the answer was sent
  Duration took{};
};

// Called on the network's thread, so nothing here may wait. All but the last may throw.
class HttpHandler {
 public:
  virtual ~HttpHandler() = default;

  // Sees a request before its body is read. Either answers it, or returns the name of its caller.
  virtual std::optional<std::string> authorize(const Incoming& head, Reply& reply) = 0;
  // Null for a body that is to be held in memory.
  virtual std::shared_ptr<BodySink> sink_for(const Incoming& head) = 0;
  virtual void handle(Incoming incoming, std::string caller, std::shared_ptr<Reply> reply) = 0;
  virtual void record(const RequestRecord& served) = 0;
};

// HTTP/1.1 for any number of clients on one thread of its own.
class HttpServer {
 public:
  // Binds the port, or with 0 a free one. Clients wait until start().
  HttpServer(const std::string& host, int port, const HttpLimits& limits, ByteBudget& bodies);
  ~HttpServer();

  [[nodiscard]] std::string url() const;
  [[nodiscard]] bool on_loopback() const;
  [[nodiscard]] std::size_t open_connections() const;
  // Those whose head has come and whose answer has not all gone.
  [[nodiscard]] std::size_t open_requests() const;

  void start(HttpHandler& handler);
  // Closes every connection. The handler is not called after it.
  void stop();

 private:
  class Listener;

  std::unique_ptr<Listener> listener_;
};

}  // namespace ommat
