#include "server/server.h"

#include <csignal>
#include <cstdio>
#include <thread>

#include "base/option.h"
#include "base/pause.h"
#include "server/backend_gateway.h"
#include "server/log.h"
#include "server/router.h"

namespace ommat {
namespace {

constexpr auto kTick = std::chrono::seconds(1);
// For cancelled requests' errors to reach their clients.
constexpr Duration kErrorDeliveryTimeout = std::chrono::seconds(2);

void tick_until_stopped(OpenAiApi& api, BatchApi& batches, const std::stop_token& stop) {
  try {
    for (;; pause_for(kTick, stop)) {
      api.expire();
      batches.tick();
    }
  } catch (const Error& error) {
    if (error.fault() != Fault::cancelled) throw;
  }
}

void wait_until(const std::function<bool()>& done, Duration longest) {
  const Instant deadline = Clock::now() + longest;
  while (!done() && Clock::now() < deadline) std::this_thread::sleep_for(std::chrono::milliseconds(10));
}

}  // namespace

Server::Server(ServerConfig config, const std::string& host, int port, bool no_auth,
               const std::optional<std::filesystem::path>& state)
    : config_(std::move(config)),
      no_auth_(no_auth),
      bodies_(config_.body_memory,
              config_.keys.size() > 1 ? config_.http.max_body_bytes + config_.downloads.max_bytes : UINT64_MAX),
      state_(state),
      http_(host, port, config_.http, bodies_) {
  if (no_auth && !config_.keys.empty())
    throw bad_input("{} contradicts the config's [[keys]]; drop one of them", option::kNoAuth);
  if (!no_auth && config_.keys.empty() && !http_.on_loopback()) {
    throw bad_input("{} {} would let anyone on the network in; add [[keys]] with {}, or give {}", option::kHost, host,
                    option::kConfig, option::kNoAuth);
  }
  std::ignore = std::signal(SIGPIPE, SIG_IGN);  // The log's reader may go away.
}

void Server::run(std::unique_ptr<Backend> backend, std::unique_ptr<Embedder> embedder, const std::stop_token& stop,
                 const std::function<bool()>& should_drain) {
  Quotas quotas(config_);
  Metrics metrics;
  BackendGateway gateway(std::move(backend), std::move(embedder), config_, quotas, metrics, bodies_);
  OpenAiApi api(gateway, config_.store);
  BatchApi batches(state_, gateway, config_);
  Router router(config_, no_auth_, gateway, api, batches, quotas, metrics, [&] {
    return Metrics::Snapshot{gateway.stats(), gateway.in_flight(), http_.open_connections(), bodies_.held()};
  });
  const std::unique_ptr<HttpServer, void (*)(HttpServer*)> serving(&http_, [](HttpServer* http) { http->stop(); });
  http_.start(router);
  std::fputs(fmt::format("listening on {}\n", http_.url()).c_str(), stderr);

  tick_until_stopped(api, batches, stop);

  router.drain();
  batches.stop();
  const auto idle = [&] { return http_.open_requests() == 0 && gateway.in_flight() == 0; };
  if (should_drain()) {
    log_line(fmt::format("draining: the running requests have {:g} s to finish", seconds_in(config_.drain_timeout)));
    wait_until(idle, config_.drain_timeout);
  }
  gateway.cancel_all();
  wait_until(idle, kErrorDeliveryTimeout);
}

}  // namespace ommat
