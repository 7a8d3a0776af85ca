#include "policy/embedding_cache.h"

#include <algorithm>

namespace ommat {

SharedEmbedding EmbeddingCache::claim(const Fingerprint& key, Requester requester) {
  if (const auto found = stored_.find(key); found != stored_.end()) {
    ++stats_.hits;
    by_recency_.splice(by_recency_.begin(), by_recency_, found->second);
    return found->second->second;
  }
  std::vector<Requester>& line = lines_[key];
  if (std::ranges::find(line, requester) == line.end()) line.push_back(requester);
  return nullptr;
}

std::optional<EmbeddingCache::Requester> EmbeddingCache::owner(const Fingerprint& key) const {
  const auto line = lines_.find(key);
  return line == lines_.end() ? std::nullopt : std::optional(line->second.front());
}

std::vector<EmbeddingCache::Requester> EmbeddingCache::complete(const Fingerprint& key,
                                                                const SharedEmbedding& embedding) {
  std::vector<Requester> line = std::move(lines_.at(key));
  lines_.erase(key);
  ++stats_.computed;
  if (embedding->size_in_bytes() > budget_) return line;

  for (stats_.bytes += embedding->size_in_bytes(); stats_.bytes > budget_; by_recency_.pop_back()) {
    stats_.bytes -= by_recency_.back().second->size_in_bytes();
    stored_.erase(by_recency_.back().first);
    ++stats_.evicted;
  }
  by_recency_.emplace_front(key, embedding);
  stored_.emplace(key, by_recency_.begin());
  return line;
}

void EmbeddingCache::withdraw(const Fingerprint& key, Requester requester) {
  const auto line = lines_.find(key);
  if (line == lines_.end()) return;
  std::erase(line->second, requester);
  if (line->second.empty()) lines_.erase(line);
}

}  // namespace ommat
