#pragma once

#include <filesystem>
#include <memory>
#include <string_view>

#include "base/fork.h"

namespace ommat {

// Whether `mountinfo`, the text of /proc/self/mountinfo, shows that `device` ("0:52") is shared between machines while
// its flock holds only within each.
bool locks_only_locally(std::string_view mountinfo, std::string_view device);

// Stands in for flock where that is granted to everyone, or to one process on every machine: on GPFS, on Lustre
// without its flock option, on NFS with nolock. The claim is a file that names its holder and is touched every few
// seconds. A dead holder's is taken over at once on the same machine, and after a minute on another.
class LockClaim {
 public:
  LockClaim();
  LockClaim(const LockClaim&) = delete;
  LockClaim& operator=(const LockClaim&) = delete;
  ~LockClaim();

  // For a caller that has just been granted flock on `locked`. True, with no claim made, where that is enough.
  [[nodiscard]] bool try_take(const std::filesystem::path& locked);

 private:
  class Held;

  ProcessOwned<Held> held_;
};

}  // namespace ommat
