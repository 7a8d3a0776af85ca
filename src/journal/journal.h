#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/bytes.h"
#include "journal/item.h"
#include "journal/settings.h"

namespace ommat {

class Database;
class FileLock;

inline constexpr const char* kJournalName = "journal.sqlite";

// Neighbouring items that go to one worker: an episode, or a run of files. They depend on the items alone.
struct WorkUnit {
  std::int64_t number = 0;
  std::int64_t first = 0;  // position
  std::int64_t items = 0;
  std::int64_t pending = 0;
  std::int64_t failed = 0;
};

// A job's settings, items and results, in one SQLite file. Whatever a call has written outlives a crash. Any number of
// threads may call it, but only one Journal has the file at a time.
class Journal {
 public:
  struct Entry {
    JobItem item;
    ItemResult result;
  };

  // Makes the file and its folder if need be. `kind` ("label", "eval") stops one command using another's journal.
  // Throws Fault::bad_input if another run has it.
  Journal(const std::filesystem::path& file, const std::string& kind);
  // An in-memory journal, for a trial or to send to a worker.
  Journal();
  // The same, from what image() gave. `name` is for errors.
  Journal(ByteView image, const std::string& name);
  ~Journal();

  // The serialised content of an in-memory journal.
  [[nodiscard]] Bytes image() const;

  [[nodiscard]] static bool is_in_use(const std::filesystem::path& file);

  // Stores the settings, or throws and names those that differ from the stored ones. A job without a single answer
  // takes the new ones, unless it `is_shared` with others who may have some.
  void agree(const Settings& settings, bool is_shared = false);
  [[nodiscard]] Settings settings() const;

  // Stores and returns the seed: `given`, else the stored one, else a random one.
  std::uint64_t agree_on_seed(std::optional<std::uint64_t> given, bool is_shared = false);

  // Small values that the caller stores. Unlike settings, they are never compared.
  void set_note(const std::string& name, const std::string& value);
  [[nodiscard]] std::optional<std::string> note(const std::string& name) const;

  // Makes these the job's items. Those whose id and content version have a result keep it, and the results of
  // removed items are kept in case they return. `digest` is digest_of(scan), if the caller has it.
  void list(const ItemScan& scan, const std::optional<std::string>& digest = {});
  [[nodiscard]] static std::string digest_of(const ItemScan& scan);

  [[nodiscard]] JobCounts counts() const;

  // Makes the failed items pending again.
  void retry_failed();

  // Up to `most` items without a result, in order, from position `first` on.
  [[nodiscard]] std::vector<JobItem> pending(std::int64_t first, std::size_t most) const;
  // Likewise, with a result or not.
  [[nodiscard]] std::vector<JobItem> items(std::int64_t first, std::size_t most) const;
  [[nodiscard]] std::optional<JobItem> item_at(std::int64_t position) const;
  [[nodiscard]] std::optional<JobItem> first_answered() const;

  // The result under that id and content version, whether or not the item is listed. It has no notices.
  [[nodiscard]] std::optional<ItemResult> result_of(const JobItem& item) const;

  // An in-memory journal of items beside the listed ones, with these settings. What it records or absorbs is committed
  // here too, for result_of(). It must not outlive this one.
  [[nodiscard]] std::unique_ptr<Journal> annex(const std::vector<JobItem>& items);

  // In one transaction.
  void record(std::span<const Entry> entries);

  // The items that have a result, in order. `visit` may call the journal.
  void for_each_result(const std::function<void(const JobItem&, const ItemResult&)>& visit) const;

  // Those of them that have notices, in order.
  void for_each_notice(const std::function<void(const std::string& id, const Notices&)>& visit) const;

  // The units of the items from position `first` up to `end`.
  [[nodiscard]] std::vector<WorkUnit> units(std::int64_t first = 0, std::int64_t end = INT64_MAX) const;

  // Fills an empty journal with these settings and the pending items of `units`, for another process to work through.
  void hand_out(std::span<const WorkUnit> units, Journal& part, bool with_failed = false) const;

  // Takes over the results of a part, finished or not. Doing so twice is harmless, and the part may then be removed.
  // Throws if its settings differ.
  void absorb(const Journal& part);

 private:
  friend class CheckReader;
  friend class CheckWriter;

  void store(const Settings& settings);

  std::filesystem::path file_;
  std::unique_ptr<FileLock> lock_;
  mutable std::recursive_mutex mutex_;
  std::unique_ptr<Database> database_;
  Journal* owner_ = nullptr;  // of an annex
};

}  // namespace ommat
