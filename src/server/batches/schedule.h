#pragma once

#include <atomic>
#include <map>
#include <mutex>
#include <string>
#include <thread>

#include "server/batches/state.h"
#include "server/config.h"
#include "server/gateway.h"

namespace ommat::batches {

// Decides which of the unfinished batches run, and gives each a thread. Any thread may call it.
class Schedule {
 public:
  Schedule(State& state, Gateway& gateway, const ServerConfig& config);
  ~Schedule() { stop(); }

  // Stops the batches that were cancelled, and starts those whose turn has come.
  void update();

  // Stops permanently. The requests in flight are repeated by the next server.
  void stop();

 private:
  struct Running {
    std::string owner;
    bool is_cancelled = false;  // it was cancelled before this thread began, so it only writes its results
    std::atomic<bool> has_ended = false;
    std::jthread thread;
  };

  void start(const Record& batch, bool is_cancelled);
  void work(const std::string& id, const std::stop_token& stop);

  State& state_;
  Gateway& gateway_;
  const ServerConfig& config_;
  std::mutex mutex_;
  bool is_stopped_ = false;
  std::map<std::string, Running> running_;
};

}  // namespace ommat::batches
