#include "upstream/load_balancer.h"

#include <algorithm>
#include <ranges>
#include <system_error>
#include <tuple>
#include <utility>

#include "base/pause.h"
#include "policy/interactive_share.h"
#include "storage/retry.h"
#include "upstream/rate_limit.h"

namespace ommat::upstream {
namespace {

using namespace std::chrono_literals;

constexpr auto kDownFor = 10s;
constexpr std::size_t kExtraTries = 3;  // beyond one for each server
constexpr std::chrono::milliseconds kFirstBackoff = 250ms;
constexpr std::chrono::milliseconds kLongestBackoff = 5s;
// Bounds how late a promotion is noticed.
constexpr auto kTick = 100ms;

std::size_t& count_of(BackendStats::Lanes& lanes, Lane lane) {
  return lane == Lane::interactive ? lanes.interactive : lanes.bulk;
}

}  // namespace

// Its destructor waits for a running `on_stop`, which takes the mutex. So the last owner never holds that.
struct LoadBalancer::Job {
  PreparedRequest prepared;
  Batcher::Id id = 0;
  std::vector<Fingerprint> ranks;  // rendezvous hashing: adding or losing a server moves only that server's share
  std::vector<std::size_t> tries;  // on each server
  std::size_t all_tries = 0;
  RateLimitWaits rate_limit;
  std::size_t server = 0;
  bool queued = false;
  Instant queued_at;
  Duration waited{};
  std::stop_source stop;
  std::optional<std::stop_callback<std::function<void()>>> on_stop;
};

LoadBalancer::LoadBalancer(const UpstreamOptions& options) : max_in_flight_(options.max_in_flight) {
  for (const std::string& url : options.urls) servers_.emplace_back(url, options);
  dispatcher_ = std::thread([this] { dispatch(); });
}

LoadBalancer::~LoadBalancer() {
  {
    const std::scoped_lock lock(mutex_);
    closing_ = true;
    // Withdrawing a job may erase it.
    for (auto next = jobs_.begin(); next != jobs_.end();) withdraw(*(next++)->second, Clock::now());
  }
  changed_.notify_one();
  work_ready_.notify_all();
  dispatcher_.join();
  for (std::thread& worker : workers_) worker.join();
}

void LoadBalancer::mark_down(std::size_t server) {
  const std::scoped_lock lock(mutex_);
  servers_[server].down_until = Clock::now() + kDownFor;
}

void LoadBalancer::submit(PreparedRequest prepared, const std::stop_token& stop) {
  const auto job = std::make_shared<Job>();
  job->prepared = std::move(prepared);
  job->tries.resize(size());
  for (const Server& server : servers_) {
    job->ranks.push_back(Hasher().add(job->prepared.affinity).add_field(server.endpoint.name()).fingerprint());
  }
  {
    const std::scoped_lock lock(mutex_);
    job->id = next_id_++;
    jobs_[job->id] = job;
    enqueue(*job, Clock::now());
  }
  job->on_stop.emplace(stop, [this, &job = *job] {
    const std::scoped_lock lock(mutex_);
    withdraw(job, Clock::now());
  });
}

BackendStats LoadBalancer::stats() const {
  const std::scoped_lock lock(mutex_);
  BackendStats stats{.prefixes = prefixes_};
  for (const Server& server : servers_) {
    stats.waiting.interactive += server.queue.waiting(Lane::interactive);
    stats.waiting.bulk += server.queue.waiting(Lane::bulk);
    stats.running.interactive += server.running.interactive;
    stats.running.bulk += server.running.bulk;
  }
  return stats;
}

std::size_t LoadBalancer::choose(const Job& job, Instant now) const {
  const auto order = [&](std::size_t i) {
    return std::tuple(servers_[i].down_until > now, job.tries[i], job.ranks[i]);
  };
  return std::ranges::min(std::views::iota(std::size_t{0}, size()), {}, order);
}

void LoadBalancer::enqueue(Job& job, Instant now) {
  job.server = choose(job, now);
  job.queued = true;
  job.queued_at = now;
  const Request& request = job.prepared.request;
  servers_[job.server].queue.add(job.id, job.prepared.prompt_tokens, request.lane, now, request.tenant);
  changed_.notify_one();
}

void LoadBalancer::withdraw(Job& job, Instant now) {
  job.stop.request_stop();
  if (!std::exchange(job.queued, false)) return;
  servers_[job.server].queue.cancel(job.id, now);
  withdrawn_.push_back(std::move(jobs_.extract(job.id).mapped()));
  changed_.notify_one();
}

void LoadBalancer::admit(Server& server, Instant now) {
  while (true) {
    const std::size_t free = max_in_flight_ - server.running.interactive - server.running.bulk;
    const auto batch = server.queue.take(
        {.requests = free, .bulk_requests = free_for_bulk(free, max_in_flight_, {.rounds_up = true})}, now);
    if (batch.empty()) return;
    for (const Batcher::Entry& entry : batch) {
      const SharedJob& job = jobs_.at(entry.id);
      job->queued = false;
      job->waited += now - job->queued_at;
      ++count_of(server.running, job->prepared.request.lane);
      ready_.push_back(job);
      if (ready_.size() > idle_workers_ && workers_.size() < max_in_flight_ * size()) add_worker();
      work_ready_.notify_one();
    }
  }
}

// If the system has no thread to spare, the job waits for one of the workers that there are.
void LoadBalancer::add_worker() {
  try {
    workers_.emplace_back([this] { work(); });
    ++idle_workers_;
  } catch (const std::system_error&) {
    if (workers_.empty()) throw;
  }
}

void LoadBalancer::dispatch() {
  std::unique_lock lock(mutex_);
  while (!closing_ || !withdrawn_.empty()) {
    if (!withdrawn_.empty()) {
      std::vector<SharedJob> jobs = std::exchange(withdrawn_, {});
      lock.unlock();
      for (const SharedJob& job : jobs) job->prepared.sink(cancelled());
      jobs.clear();
      lock.lock();
      continue;
    }
    const Instant now = Clock::now();
    std::optional<Instant> wake;
    for (Server& server : servers_) {
      admit(server, now);
      if (const std::optional<Instant> due = server.queue.deadline()) {
        wake = std::min(wake.value_or(now + kTick), *due > now ? *due : now + kTick);
      }
    }
    if (wake) {
      changed_.wait_until(lock, *wake);
    } else {
      changed_.wait(lock);
    }
  }
}

void LoadBalancer::work() {
  HttpClient client;
  std::unique_lock lock(mutex_);
  while (true) {
    work_ready_.wait(lock, [this] { return closing_ || !ready_.empty(); });
    if (ready_.empty()) return;
    SharedJob job = std::move(ready_.front());
    ready_.pop_front();
    --idle_workers_;
    const Instant now = Clock::now();
    const bool went_down = servers_[job->server].down_until > now && servers_[choose(*job, now)].down_until <= now;
    lock.unlock();
    if (went_down) {
      release(*job, /*to_retry=*/true);
    } else {
      run(*job, client);
    }
    job.reset();
    lock.lock();
    ++idle_workers_;
  }
}

void LoadBalancer::run(Job& job, HttpClient& client) {
  Attempt attempt(client, servers_[job.server].endpoint, job.prepared, job.stop.get_token());
  Outcome outcome = attempt.run();
  if (outcome.server_down) mark_down(job.server);

  if (const std::optional<std::chrono::milliseconds> wait = plan_retry(job, outcome)) {
    attempt.abandon();
    try {
      pause_for(*wait, job.stop.get_token());
      release(job, /*to_retry=*/true);
      return;
    } catch (const Error& interruption) {
      outcome.last = interruption;
    }
  }
  if (auto* finished = std::get_if<Finished>(&outcome.last)) {
    finished->timings.queue += job.waited;
    const std::scoped_lock lock(mutex_);
    ++prefixes_.lookups;
    prefixes_.asked += finished->usage.prompt_tokens;
    prefixes_.hit += finished->usage.cached_tokens;
  }
  release(job, /*to_retry=*/false);
  job.prepared.sink(std::move(outcome.last));
  attempt.abandon();
}

// The wait before the next try, if there is to be one.
std::optional<std::chrono::milliseconds> LoadBalancer::plan_retry(Job& job, const Outcome& outcome) {
  const auto* error = std::get_if<Error>(&outcome.last);
  if (error == nullptr || outcome.has_emitted) return std::nullopt;
  // The cap does not fit the context. Retry without it, since the context is then the tighter limit.
  if (error->fault() == Fault::context_exceeded && job.prepared.max_tokens) {
    job.prepared.max_tokens.reset();
    return 0ms;
  }
  ++job.tries[job.server];
  const bool waits_for_limit = outcome.is_rate_limited && job.prepared.request.lane == Lane::bulk;
  if (!outcome.is_transient || (!waits_for_limit && ++job.all_tries >= size() + kExtraTries)) return std::nullopt;

  std::unique_lock lock(mutex_);
  const std::size_t tries_there = job.tries[choose(job, Clock::now())];
  lock.unlock();
  if (tries_there == 0) return 0ms;
  if (waits_for_limit) {
    const std::optional<std::chrono::milliseconds> wait = job.rate_limit.next(outcome.retry_after);
    if (wait) servers_[job.server].endpoint.note("its rate limit is reached, so requests wait for it");
    return wait;
  }
  if (outcome.retry_after > kLongestBackoff) return std::nullopt;
  return std::max(backoff(kFirstBackoff, static_cast<int>(std::min(tries_there, kExtraTries + 1))),
                  outcome.retry_after);
}

void LoadBalancer::release(Job& job, bool to_retry) {
  std::unique_lock lock(mutex_);
  --count_of(servers_[job.server].running, job.prepared.request.lane);
  changed_.notify_one();
  if (to_retry && !job.stop.stop_requested()) {
    enqueue(job, Clock::now());
    return;
  }
  jobs_.erase(job.id);
  lock.unlock();
  if (to_retry) job.prepared.sink(cancelled());
}

}  // namespace ommat::upstream
