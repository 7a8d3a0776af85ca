#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

#include "base/request.h"

namespace ommat {

// A fixed number of threads that run tasks, interactive before bulk, each in arrival order. Its destructor runs
// what is left.
class WorkerPool {
 public:
  explicit WorkerPool(std::size_t threads);

  // The task must not throw.
  void post(std::function<void()> task, Lane lane = Lane::interactive);
  [[nodiscard]] std::size_t waiting() const;

 private:
  std::function<void()> next(const std::stop_token& stop);

  mutable std::mutex mutex_;
  std::condition_variable_any changed_;
  std::deque<std::function<void()>> interactive_;
  std::deque<std::function<void()>> bulk_;
  std::vector<std::jthread> threads_;
};

}  // namespace ommat
