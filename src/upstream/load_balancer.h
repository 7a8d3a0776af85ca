#pragma once

#include <condition_variable>
#include <deque>
#include <memory>
#include <mutex>
#include <thread>
#include <unordered_map>
#include <vector>

#include "base/backend.h"
#include "upstream/attempt.h"
#include "upstream/upstream_backend.h"

namespace ommat::upstream {

// Chooses a server for each request, queues it there, and runs it on its own thread once the server has a free slot.
class LoadBalancer {
 public:
  explicit LoadBalancer(const UpstreamOptions& options);
  LoadBalancer(const LoadBalancer&) = delete;
  LoadBalancer& operator=(const LoadBalancer&) = delete;
  ~LoadBalancer();

  [[nodiscard]] std::size_t size() const { return servers_.size(); }
  [[nodiscard]] const Endpoint& endpoint(std::size_t server) const { return servers_[server].endpoint; }

  // For a while, requests go there only if all others are down too.
  void mark_down(std::size_t server);

  void submit(PreparedRequest prepared, const std::stop_token& stop);

  [[nodiscard]] BackendStats stats() const;

 private:
  struct Server {
    Server(const std::string& url, const UpstreamOptions& options) : endpoint(url, options), queue(options.batcher) {}

    Endpoint endpoint;
    Batcher queue;
    BackendStats::Lanes running;
    Instant down_until;
  };

  struct Job;
  using SharedJob = std::shared_ptr<Job>;

  // These need the mutex held.
  [[nodiscard]] std::size_t choose(const Job& job, Instant now) const;
  void enqueue(Job& job, Instant now);
  void withdraw(Job& job, Instant now);
  void admit(Server& server, Instant now);
  void add_worker();

  void dispatch();
  void work();
  void run(Job& job, HttpClient& client);
  std::optional<std::chrono::milliseconds> plan_retry(Job& job, const Outcome& outcome);
  void release(Job& job, bool to_retry);

  std::size_t max_in_flight_;
  std::deque<Server> servers_;

  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::condition_variable work_ready_;
  std::unordered_map<Batcher::Id, SharedJob> jobs_;
  std::deque<SharedJob> ready_;       // they have a slot on a server, and wait for a worker
  std::vector<SharedJob> withdrawn_;  // cancelled in a queue, and not yet told
  BackendStats::Prefixes prefixes_;
  Batcher::Id next_id_ = 0;
  std::size_t idle_workers_ = 0;
  bool closing_ = false;
  std::vector<std::thread> workers_;
  std::thread dispatcher_;
};

}  // namespace ommat::upstream
