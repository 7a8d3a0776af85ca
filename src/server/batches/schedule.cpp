#include "server/batches/schedule.h"

#include <algorithm>

#include "server/batches/batch_run.h"
#include "server/log.h"

namespace ommat::batches {
namespace {

constexpr std::size_t kBatchesAtOnce = 8;
constexpr std::ptrdiff_t kBatchesAtOnceForAKey = 2;
constexpr std::size_t kKeysAtOnce = 64;
constexpr std::chrono::seconds kShortestBackoff(2);
constexpr std::chrono::seconds kLongestBackoff(60);

}  // namespace

Schedule::Schedule(State& state, Gateway& gateway, const ServerConfig& config)
    : state_(state), gateway_(gateway), config_(config) {
  if (!state_.is_open()) return;
  for (const Record& batch : state_.unfinished_batches()) {
    const std::string model = batch.object.at("model");
    if (model == gateway_.model_name()) continue;
    log_line(fmt::format("{} waits for a server with its own model, {:?}; start one, or cancel it", batch.id(), model));
  }
}

void Schedule::update() {
  const std::scoped_lock lock(mutex_);
  if (is_stopped_ || !state_.is_open()) return;
  collect_ended();
  std::vector<Record> batches = state_.unfinished_batches();
  std::ranges::stable_partition(batches, [this](const Record& batch) { return !backoffs_.contains(batch.id()); });
  for (const Record& batch : batches) {
    const bool is_cancelled = batch.object.at("status") == "cancelling";
    if (const auto found = running_.find(batch.id()); found != running_.end()) {
      if (is_cancelled && !found->second.is_cancelled) found->second.thread.request_stop();
      continue;
    }
    const auto retry = backoffs_.find(batch.id());
    if (retry != backoffs_.end() && retry->second.was_cancelled == is_cancelled && Clock::now() < retry->second.until) {
      continue;
    }
    if (is_cancelled || (has_slot_for(batch.owner) && batch.object.at("model") == gateway_.model_name())) {
      start(batch, is_cancelled);
    }
  }
}

void Schedule::collect_ended() {
  std::erase_if(running_, [this](const auto& entry) {
    const auto& [id, running] = entry;
    if (!running.has_ended) return false;
    if (running.has_failed) {
      Backoff& retry = backoffs_[id];
      retry.wait = std::clamp<Duration>(2 * retry.wait, kShortestBackoff, kLongestBackoff);
      retry.until = Clock::now() + retry.wait;
      retry.was_cancelled = running.is_cancelled;
    } else {
      backoffs_.erase(id);
    }
    return true;
  });
}

// Batches can take days, so a key with none running does not wait for other keys'.
bool Schedule::has_slot_for(const std::string& owner) const {
  const auto own = std::ranges::count_if(running_, [&](const auto& entry) { return entry.second.owner == owner; });
  return own < kBatchesAtOnceForAKey && running_.size() < (own == 0 ? kKeysAtOnce : kBatchesAtOnce);
}

void Schedule::start(const Record& batch, bool is_cancelled) {
  Running& running = running_[batch.id()];
  running.owner = batch.owner;
  running.is_cancelled = is_cancelled;
  try {
    running.thread = std::jthread([this, &running, id = batch.id()](const std::stop_token& stop) {
      running.has_failed = !work(id, stop);
      running.has_ended = true;
    });
  } catch (const std::system_error&) {
    running.has_ended = true;  // the next update tries again
  }
}

bool Schedule::work(const std::string& id, const std::stop_token& stop) {
  try {
    if (!is_finished(state_.find(id).value().object)) run_batch(state_, id, gateway_, config_, stop);
    return true;
  } catch (const std::exception& thrown) {
    if (!stop.stop_requested()) log_line(fmt::format("{} is held up, and will try again: {:?}", id, thrown.what()));
    return stop.stop_requested();
  }
}

void Schedule::stop() {
  const std::scoped_lock lock(mutex_);
  is_stopped_ = true;
  for (auto& [id, running] : running_) running.thread.request_stop();
  running_.clear();
}

}  // namespace ommat::batches
