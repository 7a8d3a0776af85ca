#pragma once

#include <atomic>
#include <memory>

#include "base/backend.h"
#include "server/config.h"
#include "server/gateway.h"
#include "server/metrics.h"
#include "server/queue_limit.h"
#include "server/quotas.h"
#include "server/worker_pool.h"

namespace ommat {

inline HttpError shutting_down() {
  return unavailable("shutting_down", "the server is shutting down; send the request again");
}

// Takes each request through its stages: download, validate, queue, rate limit, decode, start. Downloads and decoding
// have threads of their own, so neither holds up a request of text alone.
class BackendGateway final : public Gateway {
 public:
  // `embedder` may be null.
  BackendGateway(std::unique_ptr<Backend> backend, std::unique_ptr<Embedder> embedder, const ServerConfig& config,
                 Quotas& quotas, Metrics& metrics, ByteBudget& bodies);
  ~BackendGateway() override;

  [[nodiscard]] std::string model_name() const override { return model_name_; }
  [[nodiscard]] const Embedder* embedder() const override { return embedder_.get(); }
  void count(const Exchange& exchange) override;
  void submit(const Exchange& exchange, Request request, std::stop_token stop, OnAdmitted on_admitted) override;
  void count_tokens(const Exchange& exchange, Request request, OnCounted on_counted) override;
  void embed(const Exchange& exchange, Request request, OnEmbedded on_embedded) override;

  [[nodiscard]] BackendStats stats() const { return backend_->stats(); }
  // Submitted, and neither refused nor ended.
  [[nodiscard]] std::size_t in_flight() const { return in_flight_; }

  // Ends every request, and any that comes later, with the error that the server is shutting down.
  void cancel_all() { closing_.request_stop(); }

 private:
  class Job;

  const ServerConfig& config_;
  Quotas& quotas_;
  Metrics& metrics_;
  ByteBudget& bodies_;
  std::string model_name_;
  std::stop_source closing_;
  std::atomic<std::size_t> in_flight_ = 0;
  QueueLimit download_queue_;
  QueueLimit queue_;  // from admission to the first token
  // Each of these holds jobs, which use all that is above it.
  std::unique_ptr<Backend> backend_;
  std::unique_ptr<Embedder> embedder_;
  WorkerPool embedders_;  // each waits for one request's vectors
  WorkerPool decoders_;
  WorkerPool bulk_decoders_;  // apart, since a thread that waits for the memory budget serves nobody else
  WorkerPool downloaders_;
};

}  // namespace ommat
