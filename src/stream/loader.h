#pragma once

#include <condition_variable>
#include <deque>
#include <exception>
#include <memory>
#include <mutex>
#include <stop_token>
#include <thread>
#include <unordered_map>
#include <vector>

#include "lerobot/dataset.h"
#include "storage/prefetch.h"

namespace ommat {

// Loads episodes ahead of use, on its own threads. prefetch() fetches an episode's byte ranges as the budget
// allows; require() then fetches them in any case, and opens it. Any number of threads may use it.
class EpisodeLoader {
 public:
  struct Loaded {
    std::shared_ptr<const Episode> episode;
    Instant at;
  };

  // `stop` must end the waits of the dataset's store too, and be stopped before the loader is destroyed.
  EpisodeLoader(const Dataset& dataset, const PrefetchOptions& options, int threads, std::stop_token stop);

  // An episode stays until it has been released as often as it was prefetched.
  void prefetch(std::size_t episode);
  void require(std::size_t episode);
  void release(std::size_t episode);

  // Whether get() would not have to wait for the network.
  [[nodiscard]] bool is_fetched(std::size_t episode) const;
  // Waits for an episode that was prefetched, and throws what kept it from being opened.
  Loaded get(std::size_t episode);

  [[nodiscard]] PrefetchStats stats() const { return prefetcher_.stats(); }

 private:
  struct Fetch {
    EpisodePlan plan;
    std::vector<std::shared_ptr<const Prefetched>> parts;
  };

  struct Entry {
    std::size_t episode = 0;
    std::size_t holders = 0;
    bool is_required = false;
    std::shared_ptr<const Fetch> fetch;  // from its planning until it is opened
    Loaded loaded;
    std::exception_ptr error;
  };

  using SharedEntry = std::shared_ptr<Entry>;

  void work(const std::stop_token& ended);
  [[nodiscard]] std::shared_ptr<const Fetch> start_fetch(std::size_t episode) const;
  [[nodiscard]] std::shared_ptr<const Episode> open(const Fetch& fetch) const;

  const Dataset& dataset_;
  Prefetcher prefetcher_;
  std::stop_token stop_;

  mutable std::mutex mutex_;
  std::condition_variable_any has_task_;
  std::condition_variable_any has_loaded_;
  std::unordered_map<std::size_t, SharedEntry> entries_;
  std::deque<SharedEntry> to_plan_;
  std::deque<SharedEntry> to_open_;
  std::vector<std::jthread> threads_;
};

}  // namespace ommat
