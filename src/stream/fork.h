#pragma once

namespace ommat {

// While one exists, fork() waits, though for two seconds at most. The stream's threads hold one whenever they are
// inside FFmpeg or Arrow, whose process-wide locks would otherwise stay locked for ever in a loader's forked worker.
class ForkHold {
 public:
  ForkHold();
  ~ForkHold();
  ForkHold(const ForkHold&) = delete;
  ForkHold& operator=(const ForkHold&) = delete;
};

}  // namespace ommat
