#include "policy/batcher.h"

#include <algorithm>

namespace ommat {

void Batcher::add(Id id, std::size_t tokens, Lane lane, Instant now, const std::string& tenant) {
  promote(now);
  const Entry entry{id, tokens, lane, now};
  places_[id] = {entry, queue_of(lane).push(tenant, tokens, id), arrivals_.insert(arrivals_.end(), now),
                 lane == Lane::bulk ? unpromoted_.insert(unpromoted_.end(), id) : std::list<Id>::iterator()};
  tokens_ += tokens;
}

void Batcher::cancel(Id id, Instant now) {
  promote(now);
  const auto found = places_.find(id);
  if (found != places_.end()) forget(queue_of(found->second.entry.lane).erase(found->second.in_queue));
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
    Queue& first = interactive_.empty() ? bulk_ : interactive_;
    const Entry next = places_.at(first.front()).entry;
    tokens += next.tokens;
    if (tokens > room.tokens || (tokens > limits_.max_tokens && !batch.empty())) break;
    if (next.lane == Lane::bulk && (batch.size() >= room.bulk_requests || tokens > room.bulk_tokens)) break;
    batch.push_back(next);
    forget(first.pop());
  }
  return batch;
}

std::optional<Instant> Batcher::deadline() const {
  return arrivals_.empty() ? std::nullopt : std::optional(arrivals_.front() + limits_.max_wait);
}

std::size_t Batcher::waiting(Lane lane) const { return lane == Lane::interactive ? interactive_.size() : bulk_.size(); }

// Every call does this first, so a promoted request stands ahead of all that its tenant sent after it fell due.
void Batcher::promote(Instant now) {
  for (; !unpromoted_.empty(); unpromoted_.pop_front()) {
    Place& place = places_.at(unpromoted_.front());
    if (now - place.entry.arrival < limits_.promote_after) return;
    place.entry.lane = Lane::interactive;
    place.in_queue = interactive_.push(place.in_queue.first, place.entry.tokens, bulk_.erase(place.in_queue));
  }
}

// Once it has left its lane's queue.
void Batcher::forget(Id id) {
  const Place place = std::move(places_.extract(id).mapped());
  tokens_ -= place.entry.tokens;
  arrivals_.erase(place.arrival);
  if (place.entry.lane == Lane::bulk) unpromoted_.erase(place.unpromoted);
}

}  // namespace ommat
