#include "server/batches/schedule.h"

#include <algorithm>

#include "base/pause.h"
#include "server/batches/batch_run.h"
#include "server/log.h"

namespace ommat::batches {
namespace {

constexpr std::size_t kBatchesAtOnce = 8;
constexpr std::ptrdiff_t kBatchesAtOnceForAKey = 2;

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
  std::erase_if(running_, [](const auto& entry) { return entry.second.has_ended.load(); });
  for (const Record& batch : state_.unfinished_batches()) {
    const bool is_cancelled = batch.object.at("status") == "cancelling";
    if (const auto found = running_.find(batch.id()); found != running_.end()) {
      if (is_cancelled && !found->second.is_cancelled) found->second.thread.request_stop();
      continue;
    }
    const auto is_owners = [&batch](const auto& entry) { return entry.second.owner == batch.owner; };
    const bool has_slot =
        running_.size() < kBatchesAtOnce && std::ranges::count_if(running_, is_owners) < kBatchesAtOnceForAKey;
    if (is_cancelled || (has_slot && batch.object.at("model") == gateway_.model_name())) start(batch, is_cancelled);
  }
}

void Schedule::start(const Record& batch, bool is_cancelled) {
  Running& running = running_[batch.id()];
  running.owner = batch.owner;
  running.is_cancelled = is_cancelled;
  try {
    running.thread = std::jthread([this, &running, id = batch.id()](const std::stop_token& stop) {
      work(id, stop);
      running.has_ended = true;
    });
  } catch (const std::system_error&) {
    running.has_ended = true;  // the next update tries again
  }
}

// A failing disk or upstream never fails a batch: it is retried with back-off.
void Schedule::work(const std::string& id, const std::stop_token& stop) {
  constexpr std::chrono::seconds kLongestWait(60);
  for (std::chrono::seconds wait(1); !stop.stop_requested(); wait = std::min(2 * wait, kLongestWait)) {
    try {
      if (wait.count() > 1) pause_for(wait, stop);
      if (is_finished(state_.find(id).value().object)) return;
      return run_batch(state_, id, gateway_, config_, stop);
    } catch (const std::exception& thrown) {
      if (!stop.stop_requested()) log_line(fmt::format("{} is held up, and will try again: {:?}", id, thrown.what()));
    }
  }
}

void Schedule::stop() {
  const std::scoped_lock lock(mutex_);
  is_stopped_ = true;
  for (auto& [id, running] : running_) running.thread.request_stop();
  running_.clear();
}

}  // namespace ommat::batches
