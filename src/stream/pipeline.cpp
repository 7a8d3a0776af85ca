#include "stream/pipeline.h"

#include <algorithm>
#include <cstdlib>
#include <utility>

namespace ommat {
namespace {

// How far the order is planned. The frames within it are kept as the budget allows.
constexpr std::size_t kPlannedItems = 8192;
constexpr std::size_t kPlannedFrames = 1 << 16;

// So many episodes after the pool are fetched even if the pool alone fills the cache.
constexpr std::size_t kAlwaysFetchedEpisodes = 2;

// Finished items take an eighth of the budget, and decoded frames the rest.
std::size_t items_ahead(const ItemMaker& maker, const StreamOptions& options) {
  constexpr std::uint64_t kMost = 256;
  const std::uint64_t fitting = options.decode_bytes / 8 / std::max<std::size_t>(maker.pixel_bytes(), 1);
  return std::max<std::uint64_t>(std::min(fitting, kMost), *options.threads);
}

PrefetchOptions prefetch_options(const StreamOptions& options) {
  return {options.cache_bytes, options.subranges, *options.fetch_workers * options.subranges};
}

// glibc trims a heap's free end once that is twice the largest block it has seen freed, so each item's pictures
// would fault their pages in again. Freeing one large block, never touched, raises that threshold.
void keep_freed_pictures_in_heap() {
  void* volatile block = std::malloc(30 * kMiB);
  std::free(block);
}

}  // namespace

StreamPipeline::StreamPipeline(std::unique_ptr<DatasetAccess> access, const ItemMaker& maker, SpanOrder order,
                               const StreamOptions& options)
    : access_(std::move(access)),
      prefetch_episodes_(options.prefetch_episodes),
      threads_(*options.threads),
      max_items_ahead_(items_ahead(maker, options)),
      loader_(
          access_->dataset, prefetch_options(options),
          access_->store->local_folder() ? std::min(*options.threads, *options.fetch_workers) : *options.fetch_workers,
          access_->stop.get_token()),
      decoder_(
          access_->dataset, maker,
          options.decode_bytes - std::min<std::uint64_t>(max_items_ahead_ * maker.pixel_bytes(), options.decode_bytes),
          access_->stop.get_token()),
      order_(std::move(order)),
      first_pool_(order_.admitted()),
      prefetched_(first_pool_),
      required_(first_pool_) {
  keep_freed_pictures_in_heap();
  try {
    for (std::size_t stretch = 0; stretch < first_pool_; ++stretch) {
      if (!order_.is_resident(stretch)) continue;
      loader_.prefetch(order_.line()[stretch].episode);
      loader_.require(order_.line()[stretch].episode);
    }
    request_episodes(first_pool_);
    plan_ahead();
    workers_.reserve(threads_);
    for (std::size_t thread = 0; thread < threads_; ++thread) workers_.emplace_back([this] { work(); });
  } catch (const std::exception&) {
    access_->stop.request_stop();
    throw;
  }
}

StreamPipeline::~StreamPipeline() { access_->stop.request_stop(); }

void StreamPipeline::request_episodes(std::size_t admitted) {
  const FrameLine& line = order_.line();
  for (; prefetched_ < std::min(admitted + prefetch_episodes_, line.size()); ++prefetched_)
    loader_.prefetch(line[prefetched_].episode);
  for (; required_ < std::min(admitted + kAlwaysFetchedEpisodes, prefetched_); ++required_)
    loader_.require(line[required_].episode);
}

void StreamPipeline::plan_ahead() {
  const SpanOrder::IsFetched is_fetched = [this](std::size_t episode) { return loader_.is_fetched(episode); };
  while (planned_.size() < max_items_ahead_ || (planned_.size() < kPlannedItems && planned_frames_ < kPlannedFrames)) {
    std::optional<OrderStep> step = order_.next(is_fetched, /*is_due=*/planned_.size() < 2 * threads_);
    if (!step) return;
    const std::size_t frames = decoder_.expect({taken_ + planned_.size(), step->episode, step->row});
    planned_frames_ += frames;
    ++episode_uses_[step->episode].pending_items;
    planned_.push_back({std::move(*step), frames});
  }
}

void StreamPipeline::release_if_done(std::size_t episode) {
  const EpisodeUse use = episode_uses_[episode];
  if (use.pending_items > 0) return;
  for (std::size_t eviction = 0; eviction < use.evictions; ++eviction) loader_.release(episode);
  episode_uses_.erase(episode);
}

void StreamPipeline::work() {
  const std::stop_token stop = access_->stop.get_token();
  std::unique_lock lock(mutex_);
  while (has_work_.wait(lock, stop, [&] { return begun_ < std::min(max_items_ahead_, planned_.size()); }) &&
         !stop.stop_requested()) {
    const std::uint64_t position = taken_ + begun_;
    Planned& planned = planned_[begun_++];
    request_episodes(planned.step.admitted);
    if (begun_ < std::min(max_items_ahead_, planned_.size())) has_work_.notify_one();

    lock.unlock();
    Result result = make(planned.step, position);
    lock.lock();

    --episode_uses_[planned.step.episode].pending_items;
    for (const std::size_t episode : planned.step.evicted) {
      ++episode_uses_[episode].evictions;
      release_if_done(episode);
    }
    release_if_done(planned.step.episode);
    planned.result = std::move(result);
    if (position == taken_) has_item_.notify_one();
  }
}

StreamPipeline::Result StreamPipeline::make(const OrderStep& step, std::uint64_t position) {
  Result result{.episode = step.episode,
                .is_refill = step.stretch >= first_pool_,
                .swaps = step.swaps,
                .deferred_swaps = step.deferred_swaps};
  try {
    const EpisodeLoader::Loaded loaded = loader_.get(step.episode);
    result.fetched_at = loaded.at;
    result.item = decoder_.make({position, step.episode, step.row}, *loaded.episode);
  } catch (const std::exception&) {
    result.error = std::current_exception();
  }
  return result;
}

std::optional<StreamPipeline::Result> StreamPipeline::take(Duration timeout) {
  std::unique_lock lock(mutex_);
  if (!has_item_.wait_for(lock, timeout, [&] { return planned_.front().result.has_value(); })) return std::nullopt;
  std::optional<Result> result = std::move(planned_.front().result);
  planned_frames_ -= planned_.front().frames;
  planned_.pop_front();
  --begun_;
  ++taken_;
  plan_ahead();
  has_work_.notify_one();
  return result;
}

void StreamPipeline::add_to(StreamReport& report) const {
  const Traffic traffic = access_->store->traffic();
  report.fetched_bytes += traffic.bytes;
  report.requests += traffic.requests;
  report.retries += traffic.retries;
  report.peak_cache_bytes = std::max(report.peak_cache_bytes, loader_.stats().peak_resident_bytes);
  report.decoded_gops += decoder_.decoded_gops();
}

}  // namespace ommat
