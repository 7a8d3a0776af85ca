#pragma once

#include <atomic>
#include <memory>

#include "server/batches/schedule.h"

namespace ommat {

// OpenAI's routes for files and batches. Any number of threads may call it at once.
class BatchApi {
 public:
  BatchApi(batches::State& state, Gateway& gateway, const ServerConfig& config)
      : state_(state), gateway_(gateway), config_(config), schedule_(state, gateway, config) {}

  // Null unless the request is an upload.
  [[nodiscard]] std::shared_ptr<BodySink> sink_for(const Incoming& head);

  // Says whether the path was one of its own. It runs on a worker thread.
  bool handle(const Exchange& exchange);

  // Starts batches, and removes files that have expired. Call it about once a second.
  void tick();

  void stop() { schedule_.stop(); }

 private:
  batches::State& state_;
  Gateway& gateway_;
  const ServerConfig& config_;
  std::shared_ptr<std::atomic<int>> uploads_ = std::make_shared<std::atomic<int>>();  // which may outlive this
  batches::Schedule schedule_;
};

}  // namespace ommat
