#pragma once

#include <condition_variable>
#include <future>
#include <memory>
#include <mutex>
#include <stop_token>
#include <thread>
#include <vector>

#include "admission/prompt.h"
#include "engine/local_backend.h"
#include "engine/scheduler.h"
#include "models/family.h"

namespace ommat {

// A loaded model and the one thread that owns its state. Any thread may submit to it.
class Engine {
 public:
  // `stop` interrupts the loading.
  Engine(const ModelFiles& files, const EngineOptions& options, const std::stop_token& stop);

  [[nodiscard]] const PromptMaker& maker() const { return *maker_.get(); }
  [[nodiscard]] std::size_t vocabulary() const { return network_.decoder->shape().vocabulary; }
  [[nodiscard]] std::size_t kv_tokens() const { return kv_tokens_; }

  void submit(std::vector<std::unique_ptr<Sequence>> sequences);
  [[nodiscard]] BackendStats stats() const;

 private:
  void run(const std::stop_token& closing);

  // Reading a tokenizer takes one thread a quarter of the start-up, so it runs beside the packing of weights.
  std::shared_future<std::unique_ptr<PromptMaker>> maker_;
  Compute compute_;
  Network network_;
  Scheduler scheduler_;
  std::size_t kv_tokens_ = 0;

  mutable std::mutex mutex_;
  std::condition_variable_any arrived_;
  std::vector<std::unique_ptr<Sequence>> inbox_;
  BackendStats stats_;
  std::jthread thread_;
};

}  // namespace ommat
