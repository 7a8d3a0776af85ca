#include "policy/rate_limiter.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace ommat {
namespace {

std::size_t lowest_bit(std::size_t value) { return value & -value; }

}  // namespace

std::uint64_t RateLimiter::Window::push(Instant at, std::uint64_t tokens) {
  const std::size_t node = slots_.size() + 1;
  slots_.push_back({at, tokens, tokens + sum_of_first(node - 1) - sum_of_first(node - lowest_bit(node))});
  return first_serial_ + node - 1;
}

void RateLimiter::Window::pop() {
  set(first_serial_ + expired_, 0);
  if (++expired_ * 2 < slots_.size()) return;
  const std::vector<Slot> old = std::exchange(slots_, {});
  for (std::size_t i = expired_; i < old.size(); ++i) push(old[i].at, old[i].tokens);
  first_serial_ += std::exchange(expired_, 0);
}

void RateLimiter::Window::set(std::uint64_t serial, std::uint64_t tokens) {
  const std::size_t index = serial - first_serial_;
  const std::uint64_t change = tokens - std::exchange(slots_[index].tokens, tokens);  // a decrease wraps around
  for (std::size_t node = index + 1; node <= slots_.size(); node += lowest_bit(node)) slots_[node - 1].sum += change;
}

Instant RateLimiter::Window::requests_freed_at(std::uint64_t count) const {
  return slots_[expired_ + count - 1].at + kWindow;
}

Instant RateLimiter::Window::tokens_freed_at(std::uint64_t count) const {
  std::size_t too_few = 0;  // the longest run from the front that holds less than the count
  for (std::size_t step = std::bit_floor(slots_.size()); step > 0; step /= 2) {
    if (too_few + step > slots_.size() || slots_[too_few + step - 1].sum >= count) continue;
    too_few += step;
    count -= slots_[too_few - 1].sum;
  }
  return slots_[too_few].at + kWindow;
}

std::uint64_t RateLimiter::Window::sum_of_first(std::size_t count) const {
  std::uint64_t sum = 0;
  for (std::size_t node = count; node > 0; node -= lowest_bit(node)) sum += slots_[node - 1].sum;
  return sum;
}

std::optional<Instant> RateLimiter::fits_at(const std::string& key, const RateLimits& limits, std::uint64_t tokens,
                                            Instant now) {
  expire(now);
  if (limits.requests == 0 || tokens > limits.tokens) return std::nullopt;
  const auto found = windows_.find(key);
  if (found == windows_.end()) return now;

  const Window& window = found->second;
  Instant earliest = now;
  if (window.requests() >= limits.requests)
    earliest = window.requests_freed_at(window.requests() - limits.requests + 1);
  const std::uint64_t room = limits.tokens - tokens;
  if (window.tokens() > room) earliest = std::max(earliest, window.tokens_freed_at(window.tokens() - room));
  return earliest;
}

std::optional<RateLimiter::Id> RateLimiter::reserve(const std::string& key, const RateLimits& limits,
                                                    std::uint64_t tokens, Instant now) {
  if (fits_at(key, limits, tokens, now) != now) return std::nullopt;
  Windows::value_type& owner = *windows_.try_emplace(key).first;
  entries_.push_back({now, &owner, owner.second.push(now, tokens)});
  return first_id_ + entries_.size() - 1;
}

void RateLimiter::settle(Id id, std::uint64_t tokens, Instant now) {
  expire(now);
  if (id < first_id_) return;
  const Entry& entry = entries_.at(id - first_id_);
  entry.owner->second.set(entry.serial, tokens);
}

RateLimiter::Used RateLimiter::used(const std::string& key, Instant now) {
  expire(now);
  const auto found = windows_.find(key);
  if (found == windows_.end()) return {0, 0, now, now};
  const Window& window = found->second;
  const std::uint64_t tokens = window.tokens();
  return {window.requests(), tokens, window.requests_freed_at(window.requests()),
          tokens > 0 ? window.tokens_freed_at(tokens) : now};
}

void RateLimiter::expire(Instant now) {
  for (; !entries_.empty() && now - entries_.front().at >= kWindow; ++first_id_) {
    auto& [key, window] = *entries_.front().owner;
    window.pop();
    if (window.requests() == 0) windows_.erase(windows_.find(key));
    entries_.pop_front();
  }
}

}  // namespace ommat
