#include "server/openai/store.h"

#include <fmt/format.h>
#include <algorithm>

namespace ommat::openai {

std::shared_ptr<Run> Store::find(const StoreKey& key) const {
  const std::scoped_lock lock(mutex_);
  const auto place = entries_.find(key);
  return place == entries_.end() ? nullptr : place->second.run;
}

std::shared_ptr<Run> Store::insert(const StoreKey& key, std::shared_ptr<Run> run) {
  const std::scoped_lock lock(mutex_);
  const auto [place, is_new] = entries_.try_emplace(key, Entry{.run = std::move(run)});
  if (is_new) running_.insert(key);
  return place->second.run;
}

void Store::erase(const StoreKey& key, const Run& run) {
  const std::scoped_lock lock(mutex_);
  if (const auto place = locate(key, run); place != entries_.end()) remove(place);
}

void Store::check_capacity(std::uint64_t bytes) const {
  if (bytes > limits_.max_bytes) {
    throw HttpError(400, "too_large_to_store",
                    fmt::format("store: keeping this request takes {}, but the server keeps {} in all; send less, or "
                                "set `store` to false",
                                format_size(bytes), format_size(limits_.max_bytes)),
                    "store");
  }
  const std::scoped_lock lock(mutex_);
  if (running_bytes_ + bytes > limits_.max_bytes) throw full();
}

HttpError Store::full() const {
  return unavailable("store_full", fmt::format("the server's {} for stored responses and streams is taken up by "
                                               "running ones; try again shortly, or ask for a shorter answer",
                                               format_size(limits_.max_bytes)));
}

bool Store::resize(const StoreKey& key, const Run& run, std::uint64_t bytes) {
  const std::scoped_lock lock(mutex_);
  const auto place = locate(key, run);
  if (place == entries_.end()) return true;
  const std::uint64_t running_bytes = running_bytes_ - place->second.bytes + bytes;
  if (running_bytes > limits_.max_bytes) return false;
  running_bytes_ = running_bytes;
  place->second.bytes = bytes;
  evict();
  return true;
}

void Store::settle(const StoreKey& key, const Run& run, std::uint64_t bytes, Instant now) {
  const std::scoped_lock lock(mutex_);
  const auto place = locate(key, run);
  if (place == entries_.end()) return;
  Entry& entry = place->second;
  if (running_bytes_ - entry.bytes + bytes > limits_.max_bytes) return remove(place);
  running_bytes_ -= entry.bytes;
  running_.erase(key);
  entry.bytes = bytes;
  entry.ended = now;
  ended_bytes_ += bytes;
  Owner& owner = owners_[key.owner];
  owner.bytes += bytes;
  owner.ended.emplace(now, key);
  deadlines_.emplace(deadline(key, now), key);
  evict();
}

void Store::expire(Instant now) {
  const std::scoped_lock lock(mutex_);
  while (!deadlines_.empty() && deadlines_.begin()->first <= now) remove(entries_.find(deadlines_.begin()->second));
}

std::vector<std::shared_ptr<Run>> Store::running() const {
  const std::scoped_lock lock(mutex_);
  std::vector<std::shared_ptr<Run>> runs;
  runs.reserve(running_.size());
  for (const StoreKey& key : running_) runs.push_back(entries_.at(key).run);
  return runs;
}

// A chat stream's key can pass to a new run while the old one is still ending.
Store::Entries::iterator Store::locate(const StoreKey& key, const Run& run) {
  const auto place = entries_.find(key);
  return place != entries_.end() && place->second.run.get() == &run ? place : entries_.end();
}

Instant Store::deadline(const StoreKey& key, Instant ended) const {
  return ended + (key.kind == StoreKey::Kind::chat_stream ? std::min(kStreamGrace, limits_.max_age) : limits_.max_age);
}

void Store::remove(Entries::iterator place) {
  const auto& [key, entry] = *place;
  if (entry.ended) {
    ended_bytes_ -= entry.bytes;
    deadlines_.erase({deadline(key, *entry.ended), key});
    Owner& owner = owners_.at(key.owner);
    owner.bytes -= entry.bytes;
    owner.ended.erase({*entry.ended, key});
    if (owner.ended.empty()) owners_.erase(key.owner);
  } else {
    running_bytes_ -= entry.bytes;
    running_.erase(key);
  }
  entries_.erase(place);
}

// The oldest run of the owner with the most bytes goes first, so that a busy key does not push out a quiet one.
void Store::evict() {
  while (running_bytes_ + ended_bytes_ > limits_.max_bytes) {
    const auto largest = std::ranges::max_element(owners_, {}, [](const auto& owner) { return owner.second.bytes; });
    remove(entries_.find(largest->second.ended.begin()->second));
  }
}

}  // namespace ommat::openai
