#pragma once

#include <atomic>
#include <functional>
#include <string>

#include "server/batches/api.h"
#include "server/config.h"
#include "server/http/http_server.h"
#include "server/metrics.h"
#include "server/openai/api.h"
#include "server/quotas.h"
#include "server/worker_pool.h"

namespace ommat {

// Decides who may ask for what. It answers /health, /metrics and the page itself, and hands /v1 to worker threads.
class Router final : public HttpHandler {
 public:
  // `no_auth` means that a server without keys may be reached under any name.
  Router(const ServerConfig& config, bool no_auth, Gateway& gateway, OpenAiApi& api, BatchApi& batches, Quotas& quotas,
         Metrics& metrics, std::function<Metrics::Snapshot()> snapshot);

  std::optional<std::string> authorize(const Incoming& head, Reply& reply) override;
  std::shared_ptr<BodySink> sink_for(const Incoming& head) override { return batches_.sink_for(head); }
  void handle(Incoming incoming, std::string caller, std::shared_ptr<Reply> reply) override;
  void record(const RequestRecord& served) override;

  // From now on, no new work is taken.
  void drain() { draining_ = true; }

 private:
  [[nodiscard]] Caller identify(const Incoming& head, Reply& reply) const;
  void answer_own_route(const Incoming& head, Reply& reply) const;

  const ServerConfig& config_;
  bool no_auth_;
  Gateway& gateway_;
  OpenAiApi& api_;
  BatchApi& batches_;
  Quotas& quotas_;
  Metrics& metrics_;
  std::function<Metrics::Snapshot()> snapshot_;
  std::string page_;
  std::string page_policy_;
  std::atomic<bool> draining_ = false;
  WorkerPool workers_;
};

}  // namespace ommat
