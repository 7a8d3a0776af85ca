#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "base/json.h"

namespace ommat {
class Database;
class FileLock;
}  // namespace ommat

namespace ommat::batches {

// A file or a batch, as its owner sees it.
struct Record {
  std::string owner;
  Json object;

  [[nodiscard]] std::string id() const { return object.at("id"); }
};

struct Page {
  std::string kind;  // "file" or "batch"
  std::string after;
  std::string purpose;  // of files; empty for any
  std::size_t most = 0;
  bool is_newest_first = true;
};

// The server's files and batches, in a folder that one server has at a time. What a call has stored outlives a crash.
// Any thread may call it.
class State {
 public:
  // Without a folder, it makes a temporary one when that is first needed, and removes it in the end.
  explicit State(const std::optional<std::filesystem::path>& folder);
  ~State();

  // False while there is no folder, and so nothing in it.
  [[nodiscard]] bool is_open() const;

  // Where a file's content, or a batch's journal, lies. Whatever is there without a record goes at the next start.
  [[nodiscard]] std::filesystem::path path_of(const std::string& id);

  // Keeps all that `change` does, or nothing, and lets nobody else in meanwhile.
  void transact(const std::function<void()>& change);

  void put(const Record& record);
  void erase(const std::string& id);

  [[nodiscard]] std::optional<Record> find(const std::string& id);
  [[nodiscard]] std::vector<Record> list(const std::string& owner, const Page& page);
  // Of every owner, oldest first.
  [[nodiscard]] std::vector<Record> unfinished_batches();
  [[nodiscard]] std::vector<std::string> expired_files(std::int64_t now);

  struct StorageUse {
    std::int64_t files = 0;
    std::uint64_t bytes = 0;
  };
  [[nodiscard]] StorageUse storage_use(const std::string& owner);

 private:
  Database& database();
  void open();
  void remove_orphans();

  std::filesystem::path folder_;
  bool is_temporary_;
  mutable std::recursive_mutex mutex_;
  std::unique_ptr<FileLock> lock_;
  std::unique_ptr<Database> database_;
};

bool is_finished(const Json& batch);

}  // namespace ommat::batches
