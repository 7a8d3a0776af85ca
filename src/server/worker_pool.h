#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

#include "base/request.h"

namespace ommat {

// A fixed number of threads that run tasks, interactive before bulk, each in arrival order.
class WorkerPool {
 public:
  explicit WorkerPool(std::size_t threads);
  ~WorkerPool() { join(); }

  // The task must not throw.
  void post(std::function<void()> task, Lane lane = Lane::interactive);
  [[nodiscard]] std::size_t waiting() const;

  // Runs what is left, and ends the threads.
  void join();

 private:
  std::function<void()> next();

  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::function<void()>> interactive_;
  std::deque<std::function<void()>> bulk_;
  bool ending_ = false;
  std::vector<std::jthread> threads_;
};

}  // namespace ommat
