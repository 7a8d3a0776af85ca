#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <mutex>
#include <string>
#include <utility>

#include "base/units.h"
#include "policy/fair_share.h"
#include "server/http/http_error.h"

namespace ommat {

// Bounds the memory that clients' bodies and downloads hold together. Any thread may use it.
class ByteBudget {
 public:
  // This much of each lease is not counted, so that large uploads cannot shut small requests out.
  static constexpr std::uint64_t kFreeBytes = 64 * kKiB;

  class Lease {
   public:
    explicit Lease(ByteBudget& budget, std::string key = {}) : budget_(&budget), key_(std::move(key)) {}
    Lease(const Lease&) = delete;
    ~Lease() { release(); }

    // It must not change while the lease holds anything.
    void set_key(std::string key) { key_ = std::move(key); }

    // Throws a 503 if the budget, or the key's share of it, is used up.
    void grow_to(std::uint64_t bytes) {
      if (bytes <= kFreeBytes + held_) return;
      budget_->take(key_, bytes - kFreeBytes - held_);
      held_ = bytes - kFreeBytes;
    }

    void release() {
      if (held_ > 0) budget_->give_back(key_, std::exchange(held_, 0));
    }

   private:
    ByteBudget* budget_;
    std::string key_;
    std::uint64_t held_ = 0;
  };

  // A key that holds more than `bytes_for_any_key` must leave room for the others.
  explicit ByteBudget(std::uint64_t bytes, std::uint64_t bytes_for_any_key = UINT64_MAX)
      : size_(bytes), bytes_for_any_key_(bytes_for_any_key) {}

  [[nodiscard]] std::uint64_t held() const { return held_; }

 private:
  void take(const std::string& key, std::uint64_t bytes) {
    const std::scoped_lock lock(mutex_);
    std::uint64_t& own = held_by_key_[key];
    if (bytes > size_ - held_ || !leaves_fair_room(own + bytes, size_ - held_ - bytes, bytes_for_any_key_)) {
      throw unavailable("memory_full", "the server holds too many large requests; try again soon");
    }
    own += bytes;
    held_ += bytes;
  }

  void give_back(const std::string& key, std::uint64_t bytes) {
    const std::scoped_lock lock(mutex_);
    held_by_key_[key] -= bytes;
    held_ -= bytes;
  }

  std::uint64_t size_;
  std::uint64_t bytes_for_any_key_;
  std::mutex mutex_;
  std::atomic<std::uint64_t> held_ = 0;
  std::map<std::string, std::uint64_t> held_by_key_;
};

}  // namespace ommat
