#pragma once

namespace ommat {

inline constexpr int kMaxThreads = 1024;

// One for each physical core that this process may use, within its container's CPU quota.
int default_threads();

}  // namespace ommat
