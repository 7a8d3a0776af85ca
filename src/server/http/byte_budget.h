#pragma once

#include <atomic>
#include <cstdint>
#include <utility>

#include "base/units.h"
#include "server/http/http_error.h"

namespace ommat {

// Bounds the memory that clients' bodies and downloads hold together. Any thread may use it.
class ByteBudget {
 public:
  // This much of each lease is not counted, so that large uploads cannot shut small requests out.
  static constexpr std::uint64_t kFreeBytes = 64 * kKiB;

  class Lease {
   public:
    explicit Lease(ByteBudget& budget) : budget_(&budget) {}
    Lease(const Lease&) = delete;
    ~Lease() { release(); }

    // Throws a 503 if the budget is used up.
    void grow_to(std::uint64_t bytes) {
      if (bytes <= kFreeBytes + held_) return;
      const std::uint64_t more = bytes - kFreeBytes - held_;
      std::uint64_t left = budget_->left_;
      do {
        if (more > left) throw unavailable("memory_full", "the server holds too many large requests; try again soon");
      } while (!budget_->left_.compare_exchange_weak(left, left - more));
      held_ += more;
    }

    void release() {
      if (held_ > 0) budget_->left_ += std::exchange(held_, 0);
    }

   private:
    ByteBudget* budget_;
    std::uint64_t held_ = 0;
  };

  explicit ByteBudget(std::uint64_t bytes) : size_(bytes), left_(bytes) {}

  [[nodiscard]] std::uint64_t held() const { return size_ - left_; }

 private:
  std::uint64_t size_;
  std::atomic<std::uint64_t> left_;
};

}  // namespace ommat
