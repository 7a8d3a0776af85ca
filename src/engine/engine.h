#pragma once

#include <condition_variable>
#include <memory>
#include <mutex>
#include <stop_token>
#include <thread>
#include <vector>

#include "admission/prompt.h"
#include "engine/scheduler.h"
#include "models/family.h"

namespace ommat {

struct EngineOptions {
  Precision precision = Precision::fast;
  int threads = 1;
  SchedulerLimits limits;
};

// A loaded model and the one thread that owns its state. Any thread may submit to it.
class Engine {
 public:
  // `format` must outlive the engine. `stop` interrupts the loading.
  Engine(const ModelFiles& files, const ChatFormat& format, const EngineOptions& options, std::stop_token stop = {});

  // `prompt` must have its tiles loaded. Stopping `stop` ends the request within a step, with Fault::cancelled, and so
  // does the engine's own end.
  void submit(const Request& request, Prompt prompt, EventSink sink, std::stop_token stop = {});

 private:
  void run(const std::stop_token& closing);

  const ChatFormat& format_;
  Compute compute_;
  Network network_;
  Scheduler scheduler_;

  std::mutex mutex_;
  std::condition_variable_any arrived_;
  std::vector<std::unique_ptr<Sequence>> inbox_;
  std::jthread thread_;
};

}  // namespace ommat
