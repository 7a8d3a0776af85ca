#include "policy/embedding_cache.h"

#include <algorithm>

namespace ommat {

SharedEmbedding EmbeddingCache::claim(const Fingerprint& key, Requester requester) {
  if (const auto found = stored_.find(key); found != stored_.end()) {
    ++stats_.hits;
    by_recency_.splice(by_recency_.begin(), by_recency_, found->second);
    return found->second->second;
  }
  std::vector<Requester>& queue = queues_[key];
  if (std::ranges::find(queue, requester) == queue.end()) queue.push_back(requester);
  return nullptr;
}

std::optional<EmbeddingCache::Requester> EmbeddingCache::owner(const Fingerprint& key) const {
  const auto queue = queues_.find(key);
  return queue == queues_.end() ? std::nullopt : std::optional(queue->second.front());
}

std::vector<EmbeddingCache::Requester> EmbeddingCache::complete(const Fingerprint& key,
                                                                const SharedEmbedding& embedding) {
  std::vector<Requester> queue = std::move(queues_.at(key));
  queues_.erase(key);
  ++stats_.computed;
  if (embedding->size_in_bytes() > budget_) return queue;

  for (stats_.bytes += embedding->size_in_bytes(); stats_.bytes > budget_; by_recency_.pop_back()) {
    stats_.bytes -= by_recency_.back().second->size_in_bytes();
    stored_.erase(by_recency_.back().first);
    ++stats_.evicted;
  }
  by_recency_.emplace_front(key, embedding);
  stored_.emplace(key, by_recency_.begin());
  return queue;
}

void EmbeddingCache::withdraw(const Fingerprint& key, Requester requester) {
  const auto queue = queues_.find(key);
  if (queue == queues_.end()) return;
  std::erase(queue->second, requester);
  if (queue->second.empty()) queues_.erase(queue);
}

}  // namespace ommat
