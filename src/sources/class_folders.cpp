#include "sources/class_folders.h"

#include <algorithm>
#include <utility>

#include "sources/names.h"

namespace ommat {
namespace {

struct FolderLevel {
  std::set<std::string> names;
  std::set<std::string> paths;
  std::set<std::string> names_with_subfolders;
};

std::string name_of_folder(std::string_view path) {
  path.remove_suffix(1);
  return std::string(path.substr(path.rfind('/') + 1));
}

FolderLevel level_under(const std::set<std::string, std::less<>>& parents, const std::set<std::string>& folders) {
  FolderLevel level;
  for (const std::string& parent : parents) {
    for (auto at = folders.upper_bound(parent); at != folders.end() && at->starts_with(parent); ++at) {
      const std::string path = at->substr(0, at->find('/', parent.size()) + 1);
      level.paths.insert(path);
      level.names.insert(name_of_folder(path));
      if (path != *at) level.names_with_subfolders.insert(name_of_folder(path));
    }
  }
  return level;
}

// The names that are no classes. There may be a class called train among cars and buses, or one called test_tube.
std::set<std::string> names_above_classes(const FolderLevel& level) {
  const std::set<std::string>& names = level.names;
  const auto is_part = [](const std::string& name) { return has_archive_suffix(name) && is_shard_name(name); };
  const bool all_have_subfolders = level.names_with_subfolders == names;
  if (all_have_subfolders && (names.size() == 1 || std::ranges::all_of(names, has_archive_suffix))) return names;
  if (std::ranges::all_of(names, mentions_split) || std::ranges::all_of(names, is_part)) return names;
  std::set<std::string> splits = names;
  std::erase_if(splits, [](const std::string& name) { return !is_split_name(name); });
  return splits.size() > 1 ? splits : std::set<std::string>();
}

}  // namespace

void ClassFolders::add(std::string_view id) { folders_.emplace(id.substr(0, id.rfind('/') + 1)); }

void ClassFolders::settle(const std::function<bool(const std::string&)>& is_known_class) {
  while (true) {
    const FolderLevel level = level_under(parents_, folders_);
    const std::set<std::string> above = names_above_classes(level);
    if (above.empty() || std::ranges::all_of(above, is_known_class)) return;
    parents_.clear();
    for (const std::string& path : level.paths) {
      if (above.contains(name_of_folder(path))) parents_.insert(path);
    }
  }
}

std::string ClassFolders::class_of(std::string_view id) const {
  for (std::size_t start = 0, slash = 0; (slash = id.find('/', start)) != id.npos; start = slash + 1) {
    if (!parents_.contains(id.substr(0, start))) continue;
    const std::string_view name = id.substr(start, slash - start);
    return std::string(has_archive_suffix(name) ? name.substr(0, name.rfind('.')) : name);
  }
  return "";
}

std::vector<std::string> ClassFolders::splits() const {
  std::vector<std::string> names;
  for (const std::string& parent : parents_) {
    if (parents_.size() > 1) names.push_back(parent.substr(0, parent.size() - 1));
  }
  return names;
}

}  // namespace ommat
