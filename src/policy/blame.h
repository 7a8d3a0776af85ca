#pragma once

#include <chrono>
#include <cstdint>
#include <deque>
#include <optional>
#include <utility>
#include <vector>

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
  // earlier runs too. Items that `are_independent` share no prompt or setting, so a living service is never blamed.
  BlamePolicy(Duration patience, bool has_answers, bool are_independent = false)
      : patience_(patience), has_answers_(has_answers), are_independent_(are_independent) {}

  [[nodiscard]] Action after_error(Fault fault, bool job_is_ending, Instant now);

  // `failures` counts the item's failures that led to a probe, including this one.
  [[nodiscard]] Action after_probe(bool service_is_up, int failures);

  void after_answer() { *this = BlamePolicy(patience_, true, are_independent_); }

  // For an item that has already waited `waits` times.
  [[nodiscard]] static std::chrono::milliseconds back_off(int waits);

 private:
  Duration patience_;
  bool has_answers_;
  bool are_independent_;
  int blamed_in_a_row_ = 0;
  std::optional<Instant> overloaded_since_;
};

// What must work before a run of refusals is put down to their items.
enum class Control {
  not_yet,
  none,
  text,     // the job's request, with a plain greeting for a question
  picture,  // the same with a plain picture
};

inline constexpr std::size_t kLongRefusalRun = 16;

constexpr bool is_refusal(Fault fault) { return fault == Fault::bad_input || fault == Fault::context_exceeded; }

// `is_last` once no item is left whose answer could settle the matter.
Control control_for(std::size_t refusals, bool is_last, bool has_answers);

// Like errors that blame their items, such as a missing file or an upstream's 400. The same error comes when the whole
// source is gone or the upstream refuses everything, so they are held back until something shows that the job works.
template <typename Refusal>
class RefusalRun {
 public:
  // `started` is how many items the job has started so far.
  void hold(Refusal refusal, std::uint64_t started) { held_.emplace_back(std::move(refusal), started); }

  // Gives up those that came before item `number` (from 0) started. An earlier item's answer says nothing about them.
  [[nodiscard]] std::vector<Refusal> release_before(std::uint64_t number) {
    std::vector<Refusal> released;
    for (; !held_.empty() && held_.front().second <= number; held_.pop_front()) {
      released.push_back(std::move(held_.front().first));
    }
    return released;
  }

  [[nodiscard]] std::size_t size() const { return held_.size(); }

 private:
  std::deque<std::pair<Refusal, std::uint64_t>> held_;
};

// Decides what to do about a backend that has requests and says nothing.
class StallPolicy {
 public:
  enum class Action { wait, warn, halt_job };

  static constexpr std::chrono::seconds kFirstWarning{45};

  // With no `timeout` it only warns.
  explicit StallPolicy(std::optional<Duration> timeout);

  void after_submit(Instant now);
  void after_event(Instant now) { last_sign_ = now; }
  void after_last_event() { --waiting_; }

  // Each warning doubles the silence that the next one takes, so a slow model is not reported for every item.
  [[nodiscard]] Action check(Instant now);

  [[nodiscard]] Duration silence(Instant now) const { return waiting_ > 0 ? now - last_sign_ : Duration(); }

 private:
  std::optional<Duration> timeout_;
  Duration warn_after_ = kFirstWarning;
  std::int64_t waiting_ = 0;
  Instant last_sign_;
  bool has_warned_ = false;
};

}  // namespace ommat
