#pragma once

#include <cstddef>
#include <deque>
#include <map>
#include <mutex>
#include <string>
#include <utility>

#include "base/fork.h"

namespace ommat {

// A bounded map that evicts its oldest entry. Any thread may use it, and so may a forked child.
template <typename Value>
class FifoCache {
 public:
  static constexpr std::size_t kCapacity = 1024;

  // An empty Value if there is none.
  [[nodiscard]] Value get(const std::string& key) const {
    const ForkSafeLock lock(mutex_);
    const auto found = values_.find(key);
    return found == values_.end() ? Value() : found->second;
  }

  void put(const std::string& key, Value value) {
    const ForkSafeLock lock(mutex_);
    if (values_.insert_or_assign(key, std::move(value)).second) order_.push_back(key);
    if (order_.size() <= kCapacity) return;
    values_.erase(order_.front());
    order_.pop_front();
  }

 private:
  mutable std::mutex mutex_;
  std::map<std::string, Value> values_;
  std::deque<std::string> order_;
};

}  // namespace ommat
