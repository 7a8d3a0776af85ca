#include "stream/loader.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/fork.h"

namespace ommat {

EpisodeLoader::EpisodeLoader(const Dataset& dataset, const PrefetchOptions& options, int threads, std::stop_token stop)
    : dataset_(dataset), prefetcher_(options), stop_(std::move(stop)) {
  threads_.reserve(static_cast<std::size_t>(threads));
  for (int thread = 0; thread < threads; ++thread) {
    threads_.emplace_back([this](const std::stop_token& ended) { work(ended); });
  }
}

void EpisodeLoader::prefetch(std::size_t episode) {
  const std::scoped_lock lock(mutex_);
  SharedEntry& entry = entries_[episode];
  if (!entry) {
    entry = std::make_shared<Entry>(Entry{.episode = episode});
    to_plan_.push_back(entry);
    has_task_.notify_one();
  }
  ++entry->holders;
}

void EpisodeLoader::require(std::size_t episode) {
  const std::scoped_lock lock(mutex_);
  const SharedEntry& entry = entries_.at(episode);
  if (std::exchange(entry->is_required, true) || !entry->fetch) return;
  to_open_.push_back(entry);
  has_task_.notify_one();
}

void EpisodeLoader::release(std::size_t episode) {
  const std::scoped_lock lock(mutex_);
  if (--entries_.at(episode)->holders == 0) entries_.erase(episode);
}

bool EpisodeLoader::is_fetched(std::size_t episode) const {
  const std::scoped_lock lock(mutex_);
  const auto found = entries_.find(episode);
  if (found == entries_.end()) return false;
  const Entry& entry = *found->second;
  if (entry.loaded.episode || entry.error) return true;
  return entry.fetch && std::ranges::all_of(entry.fetch->parts, [](const auto& part) { return part->ready(); });
}

EpisodeLoader::Loaded EpisodeLoader::get(std::size_t episode) {
  require(episode);
  std::unique_lock lock(mutex_);
  const SharedEntry entry = entries_.at(episode);
  if (!has_loaded_.wait(lock, stop_, [&] { return entry->loaded.episode || entry->error; })) throw cancelled();
  if (entry->error) std::rethrow_exception(entry->error);
  return entry->loaded;
}

void EpisodeLoader::work(const std::stop_token& ended) {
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
        done.loaded.episode = open(*std::exchange(done.fetch, nullptr));
        done.loaded.at = Clock::now();
      } else {
        done.fetch = start_fetch(entry->episode);
      }
    } catch (const std::exception&) {
      done.error = std::current_exception();
    }
    lock.lock();

    entry->fetch = std::move(done.fetch);
    entry->loaded = std::move(done.loaded);
    entry->error = done.error;
    if (!entry->fetch) has_loaded_.notify_all();
    if (entry->fetch && entry->is_required) to_open_.push_back(entry);
    if (!to_open_.empty()) has_task_.notify_one();
  }
}

std::shared_ptr<const EpisodeLoader::Fetch> EpisodeLoader::start_fetch(std::size_t episode) const {
  const ForkDelay delay(ForkDelay::MayBlock{});
  auto fetch = std::make_shared<Fetch>(Fetch{.plan = dataset_.plan(episode)});
  for (const FilePart& part : fetch->plan.parts) fetch->parts.push_back(prefetcher_.fetch(part.file, {part.range}));
  return fetch;
}

std::shared_ptr<const Episode> EpisodeLoader::open(const Fetch& fetch) const {
  for (const auto& part : fetch.parts) part->wait(stop_);
  const ForkDelay delay(ForkDelay::MayBlock{});
  return dataset_.load(fetch.plan, std::vector<SharedSource>(fetch.parts.begin(), fetch.parts.end()));
}

}  // namespace ommat
