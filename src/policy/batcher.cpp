#include "policy/batcher.h"

#include <algorithm>

namespace ommat {

void Batcher::add(Id id, std::size_t tokens, Lane lane, Instant now) {
  promote(now);
  places_[id] = {line(lane).insert(line(lane).end(), {id, tokens, lane, now}), arrivals_.insert(arrivals_.end(), now)};
  tokens_ += tokens;
}

void Batcher::cancel(Id id, Instant now) {
  promote(now);
  if (places_.contains(id)) remove(id);
}

std::vector<Batcher::Entry> Batcher::take(const Capacity& room, Instant now) {
  promote(now);
  const bool ready =
      !places_.empty() && (places_.size() >= limits_.max_batch || tokens_ >= limits_.max_tokens || *deadline() <= now);
  return ready ? flush(room, now) : std::vector<Entry>();
}

std::vector<Batcher::Entry> Batcher::flush(const Capacity& room, Instant now) {
  promote(now);
  std::vector<Entry> batch;
  std::size_t tokens = 0;
  while (!places_.empty() && batch.size() < std::min(limits_.max_batch, room.requests)) {
    const Entry next = interactive_.empty() ? bulk_.front() : interactive_.front();
    tokens += next.tokens;
    if (tokens > room.tokens || (tokens > limits_.max_tokens && !batch.empty())) break;
    if (next.lane == Lane::bulk && (batch.size() >= room.bulk_requests || tokens > room.bulk_tokens)) break;
    batch.push_back(next);
    remove(next.id);
  }
  return batch;
}

std::optional<Instant> Batcher::deadline() const {
  return arrivals_.empty() ? std::nullopt : std::optional(arrivals_.front() + limits_.max_wait);
}

std::size_t Batcher::waiting(Lane lane) const { return lane == Lane::interactive ? interactive_.size() : bulk_.size(); }

// Every call does this first, so a promoted request stands ahead of all that came after it fell due.
void Batcher::promote(Instant now) {
  while (!bulk_.empty() && now - bulk_.front().arrival >= limits_.promote_after) {
    bulk_.front().lane = Lane::interactive;
    interactive_.splice(interactive_.end(), bulk_, bulk_.begin());
  }
}

void Batcher::remove(Id id) {
  const Place place = places_.extract(id).mapped();
  tokens_ -= place.entry->tokens;
  arrivals_.erase(place.arrival);
  line(place.entry->lane).erase(place.entry);
}

}  // namespace ommat
