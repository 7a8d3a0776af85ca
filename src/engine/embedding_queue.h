#pragma once

#include <condition_variable>
#include <exception>
#include <functional>
#include <list>
#include <mutex>
#include <span>
#include <stop_token>
#include <variant>
#include <vector>

#include "base/embedder.h"

namespace ommat {

// A picture at the model's size, or a padded text.
using EmbeddingInput = std::variant<Image, std::vector<TokenId>>;

// Batches the inputs of all callers, who take turns, so a large call does not hold up a small one. It has no thread:
// whichever caller finds the model idle runs the next batch.
class EmbeddingQueue {
 public:
  // Called by one thread at a time, with inputs of one kind.
  using RunBatch = std::function<std::vector<Embedding>(std::span<const EmbeddingInput* const>)>;

  EmbeddingQueue(std::size_t max_batch, RunBatch run_batch) : max_batch_(max_batch), run_batch_(std::move(run_batch)) {}

  // Waits for the vectors. After `stop`, it throws Fault::cancelled within a batch.
  [[nodiscard]] std::vector<Embedding> embed(std::span<const EmbeddingInput> inputs, const std::stop_token& stop);

 private:
  struct Call {
    std::span<const EmbeddingInput> inputs;
    std::stop_token stop;
    std::vector<Embedding> vectors;
    std::size_t taken = 0;
    std::exception_ptr error;
  };

  void run_next_batch(std::unique_lock<std::mutex>& lock);

  const std::size_t max_batch_;
  const RunBatch run_batch_;
  std::mutex mutex_;
  std::condition_variable batch_ended_;
  std::list<Call*> waiting_;  // with inputs that no batch has taken
  bool is_running_ = false;
};

}  // namespace ommat
