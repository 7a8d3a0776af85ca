#pragma once

#include <filesystem>
#include <memory>

#include "base/descriptor.h"
#include "base/lock_claim.h"

namespace ommat {

// Makes a folder atomically: it is filled under a hidden name beside its own, which publish() syncs and renames. An
// unpublished draft is removed, and one that a killed process left is emptied by the next.
class DraftFolder {
 public:
  // `folder` must be absent or empty. Throws if another process is making it.
  explicit DraftFolder(const std::filesystem::path& folder);
  ~DraftFolder();

  [[nodiscard]] const std::filesystem::path& path() const { return draft_; }
  void publish();

 private:
  std::filesystem::path folder_;
  std::filesystem::path draft_;
  std::unique_ptr<Descriptor> lock_;  // null once it is published
  LockClaim claim_;
};

// Absolute, and without symbolic links. It need not exist.
std::filesystem::path real_path_of(const std::filesystem::path& folder);

}  // namespace ommat
