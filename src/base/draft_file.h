#pragma once

#include <filesystem>
#include <string>

#include "base/descriptor.h"

namespace ommat {

// Replaces a file atomically: writes a draft beside it, which publish() syncs and renames. An unpublished draft is
// removed.
class DraftFile {
 public:
  // `draft_name` is within the file's folder, since a rename cannot leave its file system.
  DraftFile(const std::filesystem::path& file, const std::string& draft_name);
  // For a file with one writer. The draft's name is always the same, so that crashes do not pile up drafts.
  explicit DraftFile(const std::filesystem::path& file) : DraftFile(file, "." + file.filename().string() + ".tmp") {}
  ~DraftFile();

  [[nodiscard]] const Descriptor& draft() const { return draft_; }
  void publish() const;

 private:
  std::filesystem::path file_;
  std::filesystem::path draft_path_;
  Descriptor draft_;
};

}  // namespace ommat
