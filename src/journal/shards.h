#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "base/file_lock.h"
#include "journal/journal.h"

namespace ommat {

inline constexpr std::int64_t kMaxShards = 100'000;

// One of several processes that share a job. The units of work are assigned round-robin.
struct Shard {
  std::int64_t index = 0;
  std::int64_t count = 1;

  // "I/N". N/N is 0/N, so that an array of tasks may count from 0 or from 1.
  static Shard parse(std::string_view text);

  [[nodiscard]] bool owns(const WorkUnit& unit) const { return unit.number % count == index; }
};

// A job's main journal, in a folder that shards may share. Each shard writes its own part, and locks the main journal
// only to start and to finish. Opening it absorbs the parts of shards that have ended or died, and of Ray workers.
class SharedJournal {
 public:
  // Waits for the lock. With `for_shard` it makes the folder of parts.
  SharedJournal(const std::filesystem::path& out, const std::string& kind, bool for_shard, const std::stop_token& stop);

  [[nodiscard]] Journal& journal() { return *journal_; }

  // The shards that are running now.
  [[nodiscard]] const std::vector<Shard>& running() const { return running_; }

  // Throws if a shard is running. From now on, shards find the journal locked and fail at once instead of waiting.
  void take_exclusively();

  // A part with the shard's share of what is left. Throws if that shard, or one of another split, is running.
  [[nodiscard]] std::unique_ptr<Journal> start(const Shard& shard, bool with_failed);

  // Those with pending items, in the last split that was started. None if there never was one.
  [[nodiscard]] std::vector<Shard> unfinished() const;

 private:
  void require_no_running_shard() const;

  std::filesystem::path parts_;
  std::string kind_;
  std::unique_ptr<FileLock> start_lock_;  // shards wait for it, and then open the main journal
  std::unique_ptr<Journal> journal_;
  std::vector<Shard> running_;
};

}  // namespace ommat
