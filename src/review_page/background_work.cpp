#include "review_page/background_work.h"

#include <chrono>

#include "base/error.h"

namespace ommat {
namespace {

// A check waits while the outputs are written, so a large job's are written only in a real pause.
std::chrono::milliseconds pause_before_writing(std::int64_t items) {
  return std::chrono::milliseconds(1'000 + items / 2);
}

// Runs `step` without the lock, and returns its error's message, or an empty string.
std::string error_of(std::unique_lock<std::mutex>& lock, const std::function<void()>& step) {
  std::string error;
  lock.unlock();
  try {
    step();
  } catch (const std::exception& thrown) {
    error = as_error(thrown).what();
  }
  lock.lock();
  return error;
}

ItemOrder order_of_groups(const std::vector<DuplicateGroup>& groups, const JobAnswers& items) {
  ItemOrder order;
  for (std::size_t group = 0; group < groups.size(); ++group) {
    std::vector<std::int64_t> members;
    for (const Duplicate& item : groups[group]) {
      if (const std::optional<std::int64_t> position = items.position_of(item.id)) members.push_back(*position);
    }
    if (members.size() < 2) continue;
    order.positions.insert(order.positions.end(), members.begin(), members.end());
    order.groups.resize(order.positions.size(), group);
  }
  return order;
}

}  // namespace

BackgroundWork::BackgroundWork(Review& review)
    : review_(review),
      learner_([this](const std::stop_token& stop) { learn_and_write(stop); }),
      worker_([this](const std::stop_token& stop) { work(stop); }) {}

BackgroundWork::State BackgroundWork::state() const {
  const std::scoped_lock lock(mutex_);
  return state_;
}

void BackgroundWork::checks_changed() {
  const std::scoped_lock lock(mutex_);
  has_new_checks_ = state_.is_learning = true;
  state_.is_written = false;
  changed_.notify_all();
}

void BackgroundWork::start(Task task) {
  const std::scoped_lock lock(mutex_);
  if (state_.task != Task::none) return;
  state_.task = task;
  state_.done = state_.total = 0;
  state_.task_error.clear();
  changed_.notify_all();
}

void BackgroundWork::learn_and_write(const std::stop_token& stop) {
  const auto has_new_checks = [this] { return has_new_checks_; };
  std::unique_lock lock(mutex_);
  while (changed_.wait(lock, stop, has_new_checks) && !stop.stop_requested()) {
    has_new_checks_ = false;
    state_.error = error_of(lock, [&] { review_.learn(stop); });
    ++state_.revision;
    state_.is_learning = has_new_checks_;
    if (changed_.wait_for(lock, stop, pause_before_writing(review_.items().size()), has_new_checks)) continue;
    if (stop.stop_requested()) return;
    const std::string error = error_of(lock, [&] { review_.write_outputs(Review::Edition::draft, stop); });
    state_.is_written = error.empty() && !has_new_checks_;
    if (!error.empty()) state_.error = error;
  }
}

void BackgroundWork::work(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (changed_.wait(lock, stop, [this] { return state_.task != Task::none; })) {
    state_.task_error = error_of(lock, [&, task = state_.task] { run_task(task, stop); });
    state_.task = Task::none;
  }
}

void BackgroundWork::run_task(Task task, const std::stop_token& stop) {
  const auto advance = [this](auto done, auto total) {
    const std::scoped_lock lock(mutex_);
    state_.done = static_cast<std::size_t>(done);
    state_.total = static_cast<std::size_t>(total);
  };
  std::shared_ptr<const ItemOrder> duplicates;
  if (task == Task::embedding) {
    review_.embed([&](const JobProgress& now) { advance(now.counts.finished(), now.counts.items); }, stop);
    checks_changed();
  } else {
    duplicates = std::make_shared<const ItemOrder>(
        order_of_groups(review_.embeddings().duplicates(advance, stop), review_.items()));
  }
  const std::scoped_lock lock(mutex_);
  state_.duplicates = std::move(duplicates);
}

}  // namespace ommat
