#include "server/worker_pool.h"

namespace ommat {

WorkerPool::WorkerPool(std::size_t threads) {
  try {
    while (threads_.size() < threads) {
      threads_.emplace_back([this] {
        while (const std::function<void()> task = next()) task();
      });
    }
  } catch (...) {
    join();
    throw;
  }
}

void WorkerPool::post(std::function<void()> task, Lane lane) {
  const std::lock_guard lock(mutex_);
  (lane == Lane::interactive ? interactive_ : bulk_).push_back(std::move(task));
  changed_.notify_one();
}

std::size_t WorkerPool::waiting() const {
  const std::lock_guard lock(mutex_);
  return interactive_.size() + bulk_.size();
}

void WorkerPool::join() {
  {
    const std::lock_guard lock(mutex_);
    ending_ = true;
  }
  changed_.notify_all();
  threads_.clear();
}

std::function<void()> WorkerPool::next() {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [this] { return ending_ || !interactive_.empty() || !bulk_.empty(); });
  auto& line = interactive_.empty() ? bulk_ : interactive_;
  if (line.empty()) return nullptr;
  std::function<void()> task = std::move(line.front());
  line.pop_front();
  return task;
}

}  // namespace ommat
