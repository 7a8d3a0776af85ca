#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <utility>

namespace ommat {

// Start-time fair queueing: counts the tokens that each tenant with work has been served, so that the one with the
// fewest goes next. A tenant without work holds no memory, and saves up no credit.
class FairShare {
 public:
  // A tenant that joins stands before one that has just been served, but no run of newcomers can starve that one.
  void join(const std::string& tenant);
  void charge(const std::string& tenant, std::uint64_t tokens);
  void leave(const std::string& tenant);

  // For a tenant that has joined.
  [[nodiscard]] std::uint64_t served(const std::string& tenant) const { return served_.at(tenant); }
  [[nodiscard]] const std::map<std::string, std::uint64_t>& tenants() const { return served_; }

 private:
  std::map<std::string, std::uint64_t> served_;
  std::uint64_t clock_ = 0;  // what a newcomer counts as having been served
  std::optional<std::string> last_charged_;
};

// A queue that tenants share by tokens. Each tenant's items keep their order.
template <typename Item>
class FairQueue {
 public:
  using Place = std::pair<std::string, std::uint64_t>;  // the tenant, and a number that grows with each push

  Place push(const std::string& tenant, std::uint64_t tokens, Item item) {
    share_.join(tenant);
    return items_.emplace(Place(tenant, pushed_++), Waiting{std::move(item), tokens}).first->first;
  }

  // Both need an item.
  [[nodiscard]] const Item& front() const { return items_.at(first()).item; }
  Item pop() {
    const Place place = first();
    share_.charge(place.first, items_.at(place).tokens);
    return erase(place);
  }

  // Costs its tenant nothing.
  Item erase(const Place& place) {
    auto node = items_.extract(place);
    const std::string& tenant = node.key().first;
    if (const auto next = items_.lower_bound({tenant, 0}); next == items_.end() || next->first.first != tenant) {
      share_.leave(tenant);
    }
    return std::move(node.mapped().item);
  }

  [[nodiscard]] bool empty() const { return items_.empty(); }
  [[nodiscard]] std::size_t size() const { return items_.size(); }

 private:
  struct Waiting {
    Item item;
    std::uint64_t tokens = 0;
  };

  [[nodiscard]] const Place& first() const {
    const auto rank = [this](const Place& place) { return std::pair(share_.served(place.first), place.second); };
    const Place* best = &items_.begin()->first;
    for (const auto& [tenant, served] : share_.tenants()) {
      const Place& head = items_.lower_bound({tenant, 0})->first;
      if (rank(head) < rank(*best)) best = &head;
    }
    return *best;
  }

  FairShare share_;
  std::map<Place, Waiting> items_;
  std::uint64_t pushed_ = 0;
};

// Whether a tenant may have one more request wait. It is always given its equal share of the slots, however many others
// hold, so all of them together hold less than twice `slots` and one for each tenant.
constexpr bool has_fair_slot(std::uint64_t own, std::uint64_t taken, std::uint64_t slots, std::uint64_t tenants) {
  return taken < slots || (tenants > 1 && own * tenants < slots);
}

// Whether a tenant may hold `own` bytes of a memory that would then have `left` bytes free. Memory cannot be overdrawn,
// so whoever holds much leaves some: alone it stops at seven eighths. What one request may need is always allowed.
constexpr bool leaves_fair_room(std::uint64_t own, std::uint64_t left, std::uint64_t one_request) {
  return own <= one_request || own <= 7 * left;
}

}  // namespace ommat
