#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "storage/store.h"

namespace ommat {

struct TreeFile {
  std::string path;  // from the tree's root
  std::uint64_t size = 0;
  std::string version;                 // its content version
  std::string location;                // for FileTree::open
  std::function<SharedSource()> open;  // only during the visit
};

struct OpenedFile {
  std::string name;  // for messages
  SharedSource file;
  std::string version;
};

// The files of a folder, of an archive, or of several archives. Any number of threads may use it.
class FileTree {
 public:
  // False ends the walk.
  using Visitor = std::function<bool(const TreeFile&)>;

  virtual ~FileTree() = default;

  // A folder in the order of its paths, and an archive in its own.
  virtual void walk(const Visitor& visit, const std::stop_token& stop) const = 0;
  [[nodiscard]] virtual OpenedFile open(const std::string& location) const = 0;
  // Where the file can be opened from anywhere.
  [[nodiscard]] virtual std::string address_of(const std::string& location) const = 0;
  [[nodiscard]] virtual bool is_remote() const = 0;
};

using SharedTree = std::shared_ptr<const FileTree>;

// Files that are opened by their paths in a folder. The path "" is the source itself, if that is one file.
struct FileSet {
  std::string root;  // the full_location() of the source
  std::vector<std::string> paths;
  std::function<SharedSource(const std::string& path)> find;

  static FileSet one(const std::string& location, SharedSource file);
  static FileSet in_folder(const std::string& location, SharedStore store, std::vector<std::string> paths);

  [[nodiscard]] std::string location_of(const std::string& path) const;

  // A place inside a file means nothing once the file has changed, so it is kept with this digest of the file's
  // version.
  [[nodiscard]] static std::string version_digest(const ByteSource& file);
  // Throws Fault::failure if the file is gone, or no longer has that digest.
  [[nodiscard]] SharedSource open(const std::string& path, std::optional<std::string_view> digest = {}) const;
};

// A file's location is its path.
SharedTree folder_tree(const std::string& location, SharedStore store);

// A file's path starts with that of its archive, and its address is fsspec's "zip://cat/1.jpg::/data/pets.zip".
SharedTree archive_tree(FileSet archives);

// Of such an address.
struct MemberAddress {
  std::string member;  // spelt as an id
  std::string archive;

  static std::optional<MemberAddress> parse(std::string_view address);
};

}  // namespace ommat
