#pragma once

#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <stop_token>
#include <string>
#include <thread>
#include <vector>

#include "review/review.h"

namespace ommat {

// Items in the order that a view has them. Those of one group lie together.
struct ItemOrder {
  std::vector<std::int64_t> positions;
  std::vector<std::size_t> groups;  // for each position, or empty
};

// The work that a page does not wait for: learning from the checks, writing the outputs, embedding and finding
// duplicates. Any thread may call it.
class BackgroundWork {
 public:
  enum class Task { none, embedding, duplicates };

  struct State {
    std::uint64_t revision = 0;  // goes up when learning may have changed the answers
    bool is_learning = true;
    bool is_written = false;  // the outputs have every check
    Task task = Task::none;
    std::size_t done = 0;
    std::size_t total = 0;
    std::string error;       // with learning or writing
    std::string task_error;  // with the last task
    std::shared_ptr<const ItemOrder> duplicates;
  };

  explicit BackgroundWork(Review& review);

  [[nodiscard]] State state() const;

  void checks_changed();
  // Does nothing while a task runs.
  void start(Task task);

 private:
  void learn_and_write(const std::stop_token& stop);
  void work(const std::stop_token& stop);
  void run_task(Task task, const std::stop_token& stop);

  Review& review_;
  mutable std::mutex mutex_;
  std::condition_variable_any changed_;
  State state_;
  bool has_new_checks_ = true;
  std::jthread learner_;
  std::jthread worker_;
};

}  // namespace ommat
