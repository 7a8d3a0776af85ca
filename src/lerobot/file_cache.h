#pragma once

#include <cstddef>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <string>

namespace ommat {

// What was parsed from the files used last, within a count and a byte budget. Threads that want the same key at once
// make it once; a failure is not kept. `Value` has memory_bytes().
template <typename Value>
class FileCache {
 public:
  FileCache(std::size_t max_entries, std::size_t max_bytes) : max_entries_(max_entries), max_bytes_(max_bytes) {}

  template <typename Make>
  std::shared_ptr<const Value> get(const std::string& key, const Make& make) {
    const std::shared_ptr<Entry> entry = touch(key);
    const std::scoped_lock making(entry->mutex);
    if (!entry->value) {
      entry->value = std::make_shared<const Value>(make());
      charge(*entry, entry->value->memory_bytes());
    }
    return entry->value;
  }

 private:
  struct Entry {
    std::string key;
    std::mutex mutex;
    std::shared_ptr<const Value> value;
    std::size_t bytes = 0;  // this and the next are under the cache's mutex
    bool is_cached = true;
  };
  using Entries = std::list<std::shared_ptr<Entry>>;

  std::shared_ptr<Entry> touch(const std::string& key) {
    const std::scoped_lock lock(mutex_);
    if (const auto found = by_key_.find(key); found != by_key_.end()) {
      entries_.splice(entries_.begin(), entries_, found->second);
    } else {
      entries_.emplace_front(std::make_shared<Entry>())->key = key;
      by_key_.emplace(key, entries_.begin());
      trim();
    }
    return entries_.front();
  }

  void charge(Entry& entry, std::size_t bytes) {
    const std::scoped_lock lock(mutex_);
    if (!entry.is_cached) return;
    entry.bytes = bytes;
    bytes_ += bytes;
    trim();
  }

  // The newest stays whatever its size: the next episode probably lies in it.
  void trim() {
    while (entries_.size() > 1 && (entries_.size() > max_entries_ || bytes_ > max_bytes_)) {
      Entry& oldest = *entries_.back();
      bytes_ -= oldest.bytes;
      oldest.is_cached = false;
      by_key_.erase(oldest.key);
      entries_.pop_back();
    }
  }

  std::size_t max_entries_;
  std::size_t max_bytes_;
  std::mutex mutex_;
  Entries entries_;  // the newest first
  std::map<std::string, typename Entries::iterator> by_key_;
  std::size_t bytes_ = 0;
};

}  // namespace ommat
