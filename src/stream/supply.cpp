#include "stream/supply.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/fork.h"

namespace ommat {

EpisodeSupply::EpisodeSupply(const Dataset& dataset, const PrefetchOptions& options, int threads, std::stop_token stop)
    : dataset_(dataset), prefetcher_(options), stop_(std::move(stop)) {
  threads_.reserve(static_cast<std::size_t>(threads));
  for (int thread = 0; thread < threads; ++thread) {
    threads_.emplace_back([this](const std::stop_token& ended) { work(ended); });
  }
}

void EpisodeSupply::want(std::size_t episode) {
  const std::scoped_lock lock(mutex_);
  SharedEntry& entry = entries_[episode];
  if (!entry) {
    entry = std::make_shared<Entry>(Entry{.episode = episode});
    to_plan_.push_back(entry);
    has_task_.notify_one();
  }
  ++entry->holders;
}

void EpisodeSupply::need(std::size_t episode) {
  const std::scoped_lock lock(mutex_);
  const SharedEntry& entry = entries_.at(episode);
  if (std::exchange(entry->is_needed, true) || !entry->fetch) return;
  to_open_.push_back(entry);
  has_task_.notify_one();
}

void EpisodeSupply::release(std::size_t episode) {
  const std::scoped_lock lock(mutex_);
  if (--entries_.at(episode)->holders == 0) entries_.erase(episode);
}

bool EpisodeSupply::is_fetched(std::size_t episode) const {
  const std::scoped_lock lock(mutex_);
  const auto found = entries_.find(episode);
  if (found == entries_.end()) return false;
  const Entry& entry = *found->second;
  if (entry.delivery.episode || entry.error) return true;
  return entry.fetch && std::ranges::all_of(entry.fetch->parts, [](const auto& part) { return part->ready(); });
}

EpisodeSupply::Delivery EpisodeSupply::get(std::size_t episode) {
  need(episode);
  std::unique_lock lock(mutex_);
  const SharedEntry entry = entries_.at(episode);
  if (!delivered_.wait(lock, stop_, [&] { return entry->delivery.episode || entry->error; })) throw cancelled();
  if (entry->error) std::rethrow_exception(entry->error);
  return entry->delivery;
}

void EpisodeSupply::work(const std::stop_token& ended) {
  std::unique_lock lock(mutex_);
  while (has_task_.wait(lock, ended, [&] { return !to_plan_.empty() || !to_open_.empty(); }) &&
         !stop_.stop_requested()) {
    // Planning goes first, as it only starts a fetch, where opening waits for one.
    std::deque<SharedEntry>& tasks = to_plan_.empty() ? to_open_ : to_plan_;
    const SharedEntry entry = std::move(tasks.front());
    tasks.pop_front();
    Entry done{.fetch = entry->fetch};

    lock.unlock();
    try {
      if (done.fetch) {
        done.delivery.episode = open(*std::exchange(done.fetch, nullptr));
        done.delivery.at = Clock::now();
      } else {
        done.fetch = start_fetch(entry->episode);
      }
    } catch (const std::exception&) {
      done.error = std::current_exception();
    }
    lock.lock();

    entry->fetch = std::move(done.fetch);
    entry->delivery = std::move(done.delivery);
    entry->error = done.error;
    if (!entry->fetch) delivered_.notify_all();
    if (entry->fetch && entry->is_needed) to_open_.push_back(entry);
    if (!to_open_.empty()) has_task_.notify_one();
  }
}

std::shared_ptr<const EpisodeSupply::Fetch> EpisodeSupply::start_fetch(std::size_t episode) const {
  const ForkDelay delay(ForkDelay::MayBlock{});
  auto fetch = std::make_shared<Fetch>(Fetch{.plan = dataset_.plan(episode)});
  for (const FilePart& part : fetch->plan.parts) fetch->parts.push_back(prefetcher_.fetch(part.file, {part.range}));
  return fetch;
}

std::shared_ptr<const Episode> EpisodeSupply::open(const Fetch& fetch) const {
  for (const auto& part : fetch.parts) part->wait(stop_);
  const ForkDelay delay(ForkDelay::MayBlock{});
  return dataset_.load(fetch.plan, std::vector<SharedSource>(fetch.parts.begin(), fetch.parts.end()));
}

}  // namespace ommat
