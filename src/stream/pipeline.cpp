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
constexpr std::size_t kSureEpisodes = 2;

// Finished items take an eighth of the budget, and decoded frames the rest.
std::size_t items_ahead(const ItemMaker& maker, const StreamOptions& options) {
  constexpr std::uint64_t kMost = 256;
  const std::uint64_t fitting = options.decode_bytes / 8 / std::max<std::size_t>(maker.pixel_bytes(), 1);
  return std::max<std::uint64_t>(std::min(fitting, kMost), *options.threads);
}

PrefetchOptions prefetch_options(const StreamOptions& options) {
  return {options.cache_bytes, options.subranges, *options.fetch_workers * options.subranges};
}

// glibc hands a heap's free end back once that is twice the largest block it has seen freed, which an item's pictures
// are. Each item would then fault its pages in anew. One large block, never touched, raises that mark.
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
      lead_(items_ahead(maker, options)),
      supply_(
          access_->dataset, prefetch_options(options),
          access_->store->local_folder() ? std::min(*options.threads, *options.fetch_workers) : *options.fetch_workers,
          access_->stop.get_token()),
      decoder_(access_->dataset, maker,
               options.decode_bytes - std::min<std::uint64_t>(lead_ * maker.pixel_bytes(), options.decode_bytes),
               access_->stop.get_token()),
      order_(std::move(order)),
      first_pool_(order_.admitted()),
      wanted_(first_pool_),
      needed_(first_pool_) {
  keep_freed_pictures_in_heap();
  try {
    for (std::size_t stretch = 0; stretch < first_pool_; ++stretch) {
      if (!order_.is_resident(stretch)) continue;
      supply_.want(order_.line()[stretch].episode);
      supply_.need(order_.line()[stretch].episode);
    }
    supply_up_to(first_pool_);
    plan_ahead();
    workers_.reserve(threads_);
    for (std::size_t thread = 0; thread < threads_; ++thread) workers_.emplace_back([this] { work(); });
  } catch (const std::exception&) {
    access_->stop.request_stop();
    throw;
  }
}

StreamPipeline::~StreamPipeline() { access_->stop.request_stop(); }

void StreamPipeline::supply_up_to(std::size_t admitted) {
  const FrameLine& line = order_.line();
  for (; wanted_ < std::min(admitted + prefetch_episodes_, line.size()); ++wanted_) supply_.want(line[wanted_].episode);
  for (; needed_ < std::min(admitted + kSureEpisodes, wanted_); ++needed_) supply_.need(line[needed_].episode);
}

void StreamPipeline::plan_ahead() {
  const SpanOrder::IsFetched is_fetched = [this](std::size_t episode) { return supply_.is_fetched(episode); };
  while (planned_.size() < lead_ || (planned_.size() < kPlannedItems && planned_frames_ < kPlannedFrames)) {
    std::optional<OrderStep> step = order_.next(is_fetched, /*is_due=*/planned_.size() < 2 * threads_);
    if (!step) return;
    const std::size_t frames = decoder_.expect({taken_ + planned_.size(), step->episode, step->row});
    planned_frames_ += frames;
    ++tenancies_[step->episode].unmade;
    planned_.push_back({std::move(*step), frames});
  }
}

void StreamPipeline::release_if_done(std::size_t episode) {
  const Tenancy tenancy = tenancies_[episode];
  if (tenancy.unmade > 0) return;
  for (std::size_t departure = 0; departure < tenancy.departures; ++departure) supply_.release(episode);
  tenancies_.erase(episode);
}

void StreamPipeline::work() {
  const std::stop_token stop = access_->stop.get_token();
  std::unique_lock lock(mutex_);
  while (has_work_.wait(lock, stop, [&] { return begun_ < std::min(lead_, planned_.size()); }) &&
         !stop.stop_requested()) {
    const std::uint64_t position = taken_ + begun_;
    Planned& planned = planned_[begun_++];
    supply_up_to(planned.step.admitted);
    if (begun_ < std::min(lead_, planned_.size())) has_work_.notify_one();

    lock.unlock();
    Made made = make(planned.step, position);
    lock.lock();

    --tenancies_[planned.step.episode].unmade;
    for (const std::size_t episode : planned.step.left) {
      ++tenancies_[episode].departures;
      release_if_done(episode);
    }
    release_if_done(planned.step.episode);
    planned.made = std::move(made);
    if (position == taken_) has_item_.notify_one();
  }
}

StreamPipeline::Made StreamPipeline::make(const OrderStep& step, std::uint64_t position) {
  Made made{.episode = step.episode,
            .is_refill = step.stretch >= first_pool_,
            .swaps = step.swaps,
            .deferred_swaps = step.deferred_swaps};
  try {
    const EpisodeSupply::Delivery delivery = supply_.get(step.episode);
    made.fetched_at = delivery.at;
    made.item = decoder_.make({position, step.episode, step.row}, *delivery.episode);
  } catch (const std::exception&) {
    made.error = std::current_exception();
  }
  return made;
}

std::optional<StreamPipeline::Made> StreamPipeline::take(Duration patience) {
  std::unique_lock lock(mutex_);
  if (!has_item_.wait_for(lock, patience, [&] { return planned_.front().made.has_value(); })) return std::nullopt;
  std::optional<Made> made = std::move(planned_.front().made);
  planned_frames_ -= planned_.front().frames;
  planned_.pop_front();
  --begun_;
  ++taken_;
  plan_ahead();
  has_work_.notify_one();
  return made;
}

void StreamPipeline::add_to(StreamReport& report) const {
  const Traffic traffic = access_->store->traffic();
  report.fetched_bytes += traffic.bytes;
  report.requests += traffic.requests;
  report.retries += traffic.retries;
  report.peak_cache_bytes = std::max(report.peak_cache_bytes, supply_.stats().peak_resident_bytes);
  report.decoded_groups += decoder_.decoded_groups();
}

}  // namespace ommat
