#pragma once

#include <functional>
#include <memory>
#include <stop_token>
#include <string>

#include "base/backend.h"
#include "base/embedder.h"
#include "server/batches/state.h"
#include "server/config.h"
#include "server/http/http_server.h"

namespace ommat {

// The whole server. It binds its port when it is made, so that a taken port shows before a model is loaded.
class Server {
 public:
  // Without keys, only `no_auth` lets it listen beyond loopback.
  Server(ServerConfig config, const std::string& host, int port, bool no_auth,
         const std::optional<std::filesystem::path>& state);

  // Serves until `stop`. If `should_drain` then says so, the running requests get the drain timeout to finish.
  // `embedder` may be null.
  void run(std::unique_ptr<Backend> backend, std::unique_ptr<Embedder> embedder, const std::stop_token& stop,
           const std::function<bool()>& should_drain);

 private:
  ServerConfig config_;
  bool no_auth_;
  ByteBudget bodies_;
  batches::State state_;
  HttpServer http_;
};

}  // namespace ommat
