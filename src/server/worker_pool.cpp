#include "server/worker_pool.h"

namespace ommat {

WorkerPool::WorkerPool(std::size_t threads) {
  while (threads_.size() < threads) {
    threads_.emplace_back([this](const std::stop_token& stop) {
      while (const std::function<void()> task = next(stop)) task();
    });
  }
}

void WorkerPool::post(std::function<void()> task, Lane lane, const std::string& tenant, std::uint64_t tokens) {
  const std::lock_guard lock(mutex_);
  (lane == Lane::interactive ? interactive_ : bulk_).push(tenant, tokens, std::move(task));
  changed_.notify_one();
}

std::size_t WorkerPool::waiting() const {
  const std::lock_guard lock(mutex_);
  return interactive_.size() + bulk_.size();
}

std::function<void()> WorkerPool::next(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, stop, [this] { return !interactive_.empty() || !bulk_.empty(); });
  auto& queue = interactive_.empty() ? bulk_ : interactive_;
  return queue.empty() ? nullptr : queue.pop();
}

}  // namespace ommat
