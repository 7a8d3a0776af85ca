#pragma once

#include <compare>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/time.h"
#include "server/http/http_error.h"
#include "server/openai/api.h"

namespace ommat::openai {

class Run;

// How long a resumable chat stream goes on without a client, and how long it is kept after its end.
inline constexpr Duration kStreamGrace = std::chrono::seconds(10);

struct StoreKey {
  enum class Kind { response, chat_stream };

  std::string owner;
  Kind kind = Kind::response;
  std::string id;

  auto operator<=>(const StoreKey&) const = default;
};

// The runs that can be asked for again, within a budget of bytes. Only ended runs are ever evicted. Any thread may call
// it, and it never calls a run.
class Store {
 public:
  explicit Store(const StoreLimits& limits) : limits_(limits) {}

  [[nodiscard]] std::shared_ptr<Run> find(const StoreKey& key) const;

  // Gives the run that now has the key, which is an earlier one if there was any. A new run holds no bytes yet.
  std::shared_ptr<Run> insert(const StoreKey& key, std::shared_ptr<Run> run);
  void erase(const StoreKey& key, const Run& run);

  // Throws unless a new run of this size fits beside those that have not ended.
  void check_capacity(std::uint64_t bytes) const;

  // Evicts ended runs as needed. It changes nothing, and returns false, if the runs that have not ended would not fit.
  [[nodiscard]] bool resize(const StoreKey& key, const Run& run, std::uint64_t bytes);
  // Gives a run its last size, and starts its age.
  void settle(const StoreKey& key, const Run& run, std::uint64_t bytes, Instant now);

  void expire(Instant now);
  [[nodiscard]] std::vector<std::shared_ptr<Run>> running() const;

  [[nodiscard]] HttpError full() const;

 private:
  struct Entry {
    std::shared_ptr<Run> run;
    std::uint64_t bytes = 0;
    std::optional<Instant> ended;
  };

  using Entries = std::map<StoreKey, Entry>;
  using Timeline = std::set<std::pair<Instant, StoreKey>>;

  struct Owner {
    std::uint64_t bytes = 0;  // of its ended runs
    Timeline ended;
  };

  Entries::iterator locate(const StoreKey& key, const Run& run);
  [[nodiscard]] Instant deadline(const StoreKey& key, Instant ended) const;
  void remove(Entries::iterator place);
  void evict();

  const StoreLimits limits_;
  mutable std::mutex mutex_;
  Entries entries_;
  std::set<StoreKey> running_;
  std::map<std::string, Owner> owners_;
  Timeline deadlines_;
  std::uint64_t running_bytes_ = 0;
  std::uint64_t ended_bytes_ = 0;
};

}  // namespace ommat::openai
