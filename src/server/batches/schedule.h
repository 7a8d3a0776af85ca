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
    bool has_failed = false;  // valid once it has ended
    std::jthread thread;
  };

  // A failing disk or upstream never fails a batch. It gives up its slot, and is tried again with back-off.
  struct Backoff {
    Duration wait{};
    Instant until;
    bool was_cancelled = false;  // a cancellation that comes later does not wait
  };

  void collect_ended();
  [[nodiscard]] bool has_slot_for(const std::string& owner) const;
  void start(const Record& batch, bool is_cancelled);
  // Says whether it came to its end, or was stopped.
  bool work(const std::string& id, const std::stop_token& stop);

  State& state_;
  Gateway& gateway_;
  const ServerConfig& config_;
  std::mutex mutex_;
  bool is_stopped_ = false;
  std::map<std::string, Running> running_;
  std::map<std::string, Backoff> backoffs_;
};

}  // namespace ommat::batches
