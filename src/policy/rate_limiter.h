#pragma once

#include <cstdint>
#include <deque>
#include <limits>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "base/time.h"

namespace ommat {

// What one key may use in a minute.
struct RateLimits {
  static constexpr std::uint64_t kNone = std::numeric_limits<std::uint64_t>::max();

  std::uint64_t requests = kNone;
  std::uint64_t tokens = kNone;
};

// Two sliding windows for each key, of requests and of tokens. An entry made at t counts while now - t < kWindow.
class RateLimiter {
 public:
  using Id = std::uint64_t;

  static constexpr Duration kWindow = std::chrono::seconds(60);

  struct Used {
    std::uint64_t requests = 0;
    std::uint64_t tokens = 0;
    Instant requests_clear_at;  // when the window will be empty
    Instant tokens_clear_at;
  };

  // The earliest instant at which a request fits both windows, or nothing if it never can.
  std::optional<Instant> fits_at(const std::string& key, const RateLimits& limits, std::uint64_t tokens, Instant now);

  // Records the request if it fits now.
  std::optional<Id> reserve(const std::string& key, const RateLimits& limits, std::uint64_t tokens, Instant now);

  // Sets an entry's tokens to what was used. It keeps its time, and an expired entry stays expired.
  void settle(Id id, std::uint64_t tokens, Instant now);

  Used used(const std::string& key, Instant now);

  [[nodiscard]] std::size_t keys_held() const { return windows_.size(); }

 private:
  // One key's entries, oldest first. Settling changes any of them, so their running sums are a Fenwick tree.
  class Window {
   public:
    // Returns the entry's serial number.
    std::uint64_t push(Instant at, std::uint64_t tokens);
    void pop();
    void set(std::uint64_t serial, std::uint64_t tokens);

    [[nodiscard]] std::uint64_t requests() const { return slots_.size() - expired_; }
    [[nodiscard]] std::uint64_t tokens() const { return sum_of_first(slots_.size()); }
    // When so many of them will have expired, for a count from 1 to all.
    [[nodiscard]] Instant requests_freed_at(std::uint64_t count) const;
    [[nodiscard]] Instant tokens_freed_at(std::uint64_t count) const;

   private:
    struct Slot {
      Instant at;
      std::uint64_t tokens = 0;  // 0 once expired
      std::uint64_t sum = 0;     // the tree's node
    };

    [[nodiscard]] std::uint64_t sum_of_first(std::size_t count) const;

    std::vector<Slot> slots_;
    std::size_t expired_ = 0;
    std::uint64_t first_serial_ = 0;
  };

  using Windows = std::unordered_map<std::string, Window>;

  struct Entry {
    Instant at;
    Windows::value_type* owner = nullptr;
    std::uint64_t serial = 0;
  };

  void expire(Instant now);

  Windows windows_;
  std::deque<Entry> entries_;  // of all keys, oldest first
  Id first_id_ = 0;
};

}  // namespace ommat
