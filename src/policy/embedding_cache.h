#pragma once

#include <cstdint>
#include <list>
#include <memory>
#include <optional>
#include <unordered_map>
#include <vector>

#include "base/backend.h"
#include "base/hash.h"
#include "base/units.h"

namespace ommat {

// What a vision encoder made of one tile: a row for each of its tokens.
struct TileEmbedding {
  std::size_t rows = 0;
  std::size_t width = 0;
  std::vector<float> values = std::vector<float>(rows * width);

  [[nodiscard]] std::size_t size_in_bytes() const { return values.size() * sizeof(float); }
};

using SharedEmbedding = std::shared_ptr<const TileEmbedding>;

inline constexpr std::size_t kDefaultEmbeddingBudget = 512 * kMiB;

// Keeps the most recently used embeddings within a byte budget, and lets each missing one be computed only once.
class EmbeddingCache {
 public:
  using Requester = std::uint64_t;
  using Stats = BackendStats::Embeddings;

  explicit EmbeddingCache(std::size_t budget) : budget_(budget) {}

  // The stored embedding. If there is none, `requester` joins the queue for it, whose first is its owner.
  [[nodiscard]] SharedEmbedding claim(const Fingerprint& key, Requester requester);

  // Who is to compute a key, if anybody still wants it.
  [[nodiscard]] std::optional<Requester> owner(const Fingerprint& key) const;

  // Stores the owner's result if it fits the budget. Returns all who wait, for the caller to deliver it to.
  std::vector<Requester> complete(const Fingerprint& key, const SharedEmbedding& embedding);

  // Takes a failed or cancelled requester out of the queue. If it was the owner, the next takes over.
  void withdraw(const Fingerprint& key, Requester requester);

  [[nodiscard]] const Stats& stats() const { return stats_; }

 private:
  using Entries = std::list<std::pair<Fingerprint, SharedEmbedding>>;

  std::size_t budget_;
  Entries by_recency_;
  std::unordered_map<Fingerprint, Entries::iterator, FingerprintHash> stored_;
  std::unordered_map<Fingerprint, std::vector<Requester>, FingerprintHash> queues_;
  Stats stats_;
};

}  // namespace ommat
