#pragma once

#include <optional>
#include <string>

#include "journal/database.h"
#include "sources/file_tree.h"

namespace ommat {

// Finds a tree's files by their paths. It lies in a temporary file once it outgrows a few MiB. For one thread.
class FileIndex {
 public:
  FileIndex();

  // Of two files with one path, the later counts, as when an archive is unpacked.
  void add(const TreeFile& file);

  // The files that these give have no `open`.
  [[nodiscard]] std::optional<TreeFile> find(const std::string& path);
  // The file of that name, in whichever folder, if there is only one.
  [[nodiscard]] std::optional<TreeFile> find_by_name(const std::string& name);

  void mark_used(const std::string& path);
  // In the order in which they were added.
  void for_each_unused(const FileTree::Visitor& visit);

 private:
  Database database_{""};
};

}  // namespace ommat
