#include "review_page/upkeep.h"

#include <chrono>

#include "base/error.h"

namespace ommat {
namespace {

// A check waits while the outputs are written, so a large job's are written only in a real pause.
std::chrono::milliseconds pause_before_writing(std::int64_t items) {
  return std::chrono::milliseconds(1'000 + items / 2);
}

// Runs `step` without the lock, and gives what went wrong.
std::string trouble_with(std::unique_lock<std::mutex>& lock, const std::function<void()>& step) {
  std::string trouble;
  lock.unlock();
  try {
    step();
  } catch (const std::exception& thrown) {
    trouble = as_error(thrown).what();
  }
  lock.lock();
  return trouble;
}

ItemOrder order_of_groups(const std::vector<std::vector<std::string>>& groups, const JobAnswers& items) {
  ItemOrder order;
  for (std::size_t group = 0; group < groups.size(); ++group) {
    std::vector<std::int64_t> members;
    for (const std::string& id : groups[group]) {
      if (const std::optional<std::int64_t> position = items.position_of(id)) members.push_back(*position);
    }
    if (members.size() < 2) continue;
    order.positions.insert(order.positions.end(), members.begin(), members.end());
    order.groups.resize(order.positions.size(), group);
  }
  return order;
}

}  // namespace

Upkeep::Upkeep(Review& review)
    : review_(review),
      learner_([this](const std::stop_token& stop) { keep_up(stop); }),
      worker_([this](const std::stop_token& stop) { work(stop); }) {}

Upkeep::State Upkeep::state() const {
  const std::scoped_lock lock(mutex_);
  return state_;
}

void Upkeep::checks_changed() {
  const std::scoped_lock lock(mutex_);
  has_news_ = state_.is_learning = true;
  state_.is_written = false;
  changed_.notify_all();
}

void Upkeep::start(Task task) {
  const std::scoped_lock lock(mutex_);
  if (state_.task != Task::none) return;
  state_.task = task;
  state_.done = state_.total = 0;
  state_.task_trouble.clear();
  changed_.notify_all();
}

void Upkeep::keep_up(const std::stop_token& stop) {
  const auto has_news = [this] { return has_news_; };
  std::unique_lock lock(mutex_);
  while (changed_.wait(lock, stop, has_news) && !stop.stop_requested()) {
    has_news_ = false;
    state_.trouble = trouble_with(lock, [&] { review_.learn(stop); });
    ++state_.lessons;
    state_.is_learning = has_news_;
    if (changed_.wait_for(lock, stop, pause_before_writing(review_.items().size()), has_news)) continue;
    if (stop.stop_requested()) return;
    const std::string trouble = trouble_with(lock, [&] { review_.write_outputs(Review::Edition::draft, stop); });
    state_.is_written = trouble.empty() && !has_news_;
    if (!trouble.empty()) state_.trouble = trouble;
  }
}

void Upkeep::work(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (changed_.wait(lock, stop, [this] { return state_.task != Task::none; })) {
    state_.task_trouble = trouble_with(lock, [&, task = state_.task] { run_task(task, stop); });
    state_.task = Task::none;
  }
}

void Upkeep::run_task(Task task, const std::stop_token& stop) {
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
