#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "base/request.h"
#include "policy/fair_share.h"

namespace ommat {

// A fixed number of threads that run tasks, interactive before bulk. Within a lane, tenants take turns by
// `tokens`. Its destructor runs what is left.
class WorkerPool {
 public:
  explicit WorkerPool(std::size_t threads);

  // The task must not throw.
  void post(std::function<void()> task, Lane lane = Lane::interactive, const std::string& tenant = {},
            std::uint64_t tokens = 1);
  [[nodiscard]] std::size_t waiting() const;

 private:
  std::function<void()> next(const std::stop_token& stop);

  mutable std::mutex mutex_;
  std::condition_variable_any changed_;
  FairQueue<std::function<void()>> interactive_;
  FairQueue<std::function<void()>> bulk_;
  std::vector<std::jthread> threads_;
};

}  // namespace ommat
