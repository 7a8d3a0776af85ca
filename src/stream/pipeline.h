#pragma once

#include <condition_variable>
#include <deque>
#include <exception>
#include <mutex>
#include <optional>
#include <thread>
#include <unordered_map>
#include <vector>

#include "stream/access.h"
#include "stream/frames.h"
#include "stream/loader.h"
#include "stream/order.h"

namespace ommat {

// Works ahead of one reader along one span's order: it plans far ahead, fetches the next episodes, and makes the next
// few items on its threads.
class StreamPipeline {
 public:
  // An item, or why there is none; and what its step means for the checkpoint and the report.
  struct Result {
    std::optional<Item> item;
    std::exception_ptr error;
    std::size_t episode = 0;
    Instant fetched_at = Instant::max();
    bool is_refill = false;  // its episode was not in the pool at the start
    std::size_t swaps = 0;
    std::size_t deferred_swaps = 0;
  };

  // Keeps `maker`. The options' threads and fetch workers must be there.
  StreamPipeline(std::unique_ptr<DatasetAccess> access, const ItemMaker& maker, SpanOrder order,
                 const StreamOptions& options);
  ~StreamPipeline();

  // The next in order, unless that takes longer than `timeout`. Not past the order's end or an error.
  std::optional<Result> take(Duration timeout);

  // Adds the figures of fetching and decoding.
  void add_to(StreamReport& report) const;

 private:
  struct Planned {
    OrderStep step;
    std::size_t frames = 0;
    std::optional<Result> result;
  };

  // An episode stays in the loader while it is in the pool, and until its last planned item has been made.
  struct EpisodeUse {
    std::size_t pending_items = 0;
    std::size_t evictions = 0;
  };

  void work();
  void plan_ahead();
  void request_episodes(std::size_t admitted);
  void release_if_done(std::size_t episode);
  [[nodiscard]] Result make(const OrderStep& step, std::uint64_t position);

  std::unique_ptr<DatasetAccess> access_;
  std::size_t prefetch_episodes_;
  std::size_t threads_;
  std::size_t max_items_ahead_;  // the most items that are made or being made, and not yet taken
  EpisodeLoader loader_;
  AheadDecoder decoder_;

  std::mutex mutex_;
  std::condition_variable_any has_work_;
  std::condition_variable has_item_;
  SpanOrder order_;
  std::size_t first_pool_;  // this and the next two count stretches from the line's start
  std::size_t prefetched_;
  std::size_t required_;
  std::deque<Planned> planned_;  // from the reader's next item on
  std::size_t planned_frames_ = 0;
  std::uint64_t taken_ = 0;
  std::size_t begun_ = 0;  // of planned_
  std::unordered_map<std::size_t, EpisodeUse> episode_uses_;
  std::vector<std::jthread> workers_;
};

}  // namespace ommat
