#pragma once

#include <cstddef>
#include <functional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace ommat {

// Finds the level of a folder's tree that names the classes. Splits such as train/ and test/ are above it, and so are
// archives and a lone folder around everything.
class ClassFolders {
 public:
  void add(std::string_view id);

  // Once all are added. A folder whose name `is_known_class` is a class, even if it is called train.
  void settle(const std::function<bool(const std::string&)>& is_known_class);

  // Empty for a file that is in no class folder.
  [[nodiscard]] std::string class_of(std::string_view id) const;
  // The folders above the classes, if there are several.
  [[nodiscard]] std::vector<std::string> splits() const;

 private:
  std::set<std::string> folders_;                   // with a closing slash
  std::set<std::string, std::less<>> parents_{""};  // of the class folders, and likewise
};

}  // namespace ommat
