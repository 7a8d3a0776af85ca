#pragma once

#include <filesystem>

#include "base/descriptor.h"
#include "base/lock_claim.h"

namespace ommat {

// An advisory lock on a file, which is made if need be. The system frees it however its holder ends. Where flock does
// not keep others out, a LockClaim does.
class FileLock {
 public:
  explicit FileLock(const std::filesystem::path& file);

  [[nodiscard]] bool try_take() const;

 private:
  std::filesystem::path path_;
  Descriptor file_;
  mutable LockClaim claim_;
};

}  // namespace ommat
