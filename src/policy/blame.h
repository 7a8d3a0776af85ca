#pragma once

#include <chrono>
#include <optional>

#include "base/error.h"
#include "base/time.h"

namespace ommat {

// Decides whether a job's item failed through its own fault, or because the service (the backend, the network or the
// disk) is failing. In the first case the item gets an error and the job goes on; in the second the job halts, and the
// item stays pending.
class BlamePolicy {
 public:
  enum class Action {
    fail_item,
    halt_job,
    back_off,  // wait for back_off(), then try the item again
    probe,     // send the service something that is known to work, and call after_probe()
    retry,
    defer,  // leave it for a second pass, which runs only if another item gets an answer
  };

  static constexpr int kFailuresBeforeBlame = 2;
  // More blamed or deferred items than this, with no answer between them, mean that the service is at fault.
  static constexpr int kMostBlamedInARow = 16;

  // `patience` is how long the service may stay overloaded while no item gets an answer. `has_answers` counts those of
  // earlier runs too.
  BlamePolicy(Duration patience, bool has_answers) : patience_(patience), has_answers_(has_answers) {}

  [[nodiscard]] Action after_error(Fault fault, bool job_is_ending, Instant now);

  // `failures` counts the item's failures that led to a probe, including this one.
  [[nodiscard]] Action after_probe(bool service_is_up, int failures);

  void after_answer() { *this = BlamePolicy(patience_, true); }

  // For an item that has already waited `waits` times.
  [[nodiscard]] static std::chrono::milliseconds back_off(int waits);

 private:
  Duration patience_;
  bool has_answers_;
  int blamed_in_a_row_ = 0;
  std::optional<Instant> overloaded_since_;
};

}  // namespace ommat
