#include "engine/embedding_queue.h"

#include <algorithm>

#include "base/error.h"

namespace ommat {

std::vector<Embedding> EmbeddingQueue::embed(std::span<const EmbeddingInput> inputs, const std::stop_token& stop) {
  if (inputs.empty()) return {};
  Call call{.inputs = inputs, .stop = stop};
  call.vectors.reserve(inputs.size());
  std::unique_lock lock(mutex_);
  waiting_.push_back(&call);
  while (call.vectors.size() < inputs.size() && !call.error) {
    if (stop.stop_requested() && call.taken == call.vectors.size()) {
      call.error = std::make_exception_ptr(cancelled());
    } else if (is_running_) {
      batch_ended_.wait(lock);
    } else {
      run_next_batch(lock);
    }
  }
  waiting_.remove(&call);
  if (call.error) std::rethrow_exception(call.error);
  return std::move(call.vectors);
}

void EmbeddingQueue::run_next_batch(std::unique_lock<std::mutex>& lock) {
  is_running_ = true;
  std::vector<Call*> owners;
  try {
    std::vector<const EmbeddingInput*> batch;
    const auto fits = [&batch](const Call* call) {
      if (call->error || call->stop.stop_requested()) return false;
      return batch.empty() || call->inputs[call->taken].index() == batch.front()->index();
    };
    while (batch.size() < max_batch_) {
      const auto next = std::ranges::find_if(waiting_, fits);
      if (next == waiting_.end()) break;
      Call& call = *owners.emplace_back(*next);
      batch.push_back(&call.inputs[call.taken++]);
      waiting_.splice(waiting_.end(), waiting_, next);
      if (call.taken == call.inputs.size()) waiting_.pop_back();
    }
    lock.unlock();
    std::vector<Embedding> vectors = batch.empty() ? std::vector<Embedding>() : run_batch_(batch);
    lock.lock();
    for (std::size_t i = 0; i < owners.size(); ++i) owners[i]->vectors.push_back(std::move(vectors[i]));
  } catch (...) {
    if (!lock.owns_lock()) lock.lock();
    for (Call* call : owners) call->error = std::current_exception();
  }
  is_running_ = false;
  batch_ended_.notify_all();
}

}  // namespace ommat
