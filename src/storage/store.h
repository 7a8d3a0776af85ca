#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "base/byte_source.h"

namespace ommat {

struct StoreOptions {
  // For the Hub, when the location names no revision: the first of these branches or tags that exists, or else main.
  std::vector<std::string> preferred_revisions;
  // For the Hub: what Store::revision() gave earlier. It wins over the location's own revision.
  std::string revision;
  // Ends every wait of the store, and of the files opened from it.
  std::stop_token stop;
  // In a row, with nothing received between them.
  int max_retries = 8;
};

struct FileInfo {
  std::string path;  // from the store's root, with '/' between its parts
  std::uint64_t size = 0;
  std::string version;  // differs once the content does: an ETag, a hash or a time of change
};

// Since the store was opened. On disk a request is one read.
struct Traffic {
  std::uint64_t bytes = 0;  // of files' content, received
  std::uint64_t requests = 0;
  std::uint64_t retries = 0;
};

// A folder on disk, on a web server, in S3 or on the Hugging Face Hub. Any number of threads may use it, and so may a
// forked child. Paths start at the folder; one that is absolute or has a ".." part is refused.
class Store {
 public:
  // Gets each file; false ends the listing.
  using Visitor = std::function<bool(const FileInfo&)>;

  virtual ~Store() = default;

  // Null if there is no such file; any other trouble throws. It costs one request. The source holds no descriptor or
  // connection, may outlive the store, and throws on a read once the file has changed.
  [[nodiscard]] virtual SharedSource find(std::string_view path) const = 0;
  // The same, but an absent file is an error.
  [[nodiscard]] SharedSource open(std::string_view path) const;

  // Plain HTTP cannot.
  [[nodiscard]] virtual bool can_list() const { return true; }
  // Every file under `folder` ("" for all) at any depth, in the byte order of their paths. An absent folder has none.
  virtual void list(std::string_view folder, const Visitor& visit) const = 0;

  // Only disk and S3 are written to. Readers see the old file or the new, never a part. Folders are made as needed.
  virtual void write(std::string_view path, ByteView content) const;
  virtual void write_from(std::string_view path, const std::filesystem::path& local_file) const;
  // An absent file is no error.
  virtual void remove(std::string_view path) const;

  // For messages; they hold no credentials.
  [[nodiscard]] virtual std::string name() const = 0;
  [[nodiscard]] std::string name_of(std::string_view path) const;

  // The Hub's commit that every read is pinned to. Empty elsewhere.
  [[nodiscard]] virtual std::string revision() const { return ""; }
  // Opens the same files again from any working folder: absolute on disk, and with the commit on the Hub. It holds no
  // credentials, so it may be stored.
  [[nodiscard]] virtual std::string pinned_location() const { return name(); }
  // Nothing unless the store is on disk.
  [[nodiscard]] virtual std::optional<std::filesystem::path> local_folder() const { return std::nullopt; }

  [[nodiscard]] virtual Traffic traffic() const = 0;
};

using SharedStore = std::shared_ptr<const Store>;

// The functions below open local files and any address, so they are for values that the machine's own user gave,
// never for a remote client's.

// Whether it starts with a scheme such as s3://, other than file://.
bool is_remote(std::string_view location);

// A path, file://, http(s)://, s3://BUCKET[/PREFIX] or hf://datasets/OWNER/NAME[@REVISION][/SUBFOLDER]. The folder
// need not exist. Only the Hub is asked anything here, for its commit.
SharedStore open_store(const std::string& location, const StoreOptions& options = {});

// One file at a location of any of those kinds; null if it is absent or a folder. Connections and the Hub's commits
// are shared between calls, so a million calls are fine.
SharedSource find_source(const std::string& location, const StoreOptions& options = {});
// The same, but an absent file is an error.
SharedSource open_source(const std::string& location, const StoreOptions& options = {});

// Where `reference` leads from the file at `location`: itself if it is absolute or a URL, or else a file beside it.
std::string resolve_location(const std::string& location, std::string_view reference);

// A location for messages, without credentials or a query.
std::string shown_location(const std::string& location);

// FileInfo::version of a file that a store or the functions above opened. Empty if its server gave none.
std::string version_of(const ByteSource& source);

}  // namespace ommat
