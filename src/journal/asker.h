#pragma once

#include <functional>
#include <memory>
#include <stop_token>
#include <vector>

#include "base/answer.h"
#include "journal/runner.h"
#include "policy/blame.h"

namespace ommat {

// A stop source that stops with its parent, and when it is destroyed.
class ChildStop {
 public:
  explicit ChildStop(const std::stop_token& parent) : link_(parent, [this] { stop(); }) {}
  ~ChildStop() { stop(); }

  void stop() { source_.request_stop(); }
  [[nodiscard]] std::stop_token token() const { return source_.get_token(); }

 private:
  std::stop_source source_;
  std::stop_callback<std::function<void()>> link_;
};

// A job's side of its backend: it submits requests, waits for their answers and notices silence. Any thread may use it.
class JobAsker {
 public:
  struct Stall {
    StallPolicy::Action action = StallPolicy::Action::wait;
    Duration silence{};
  };

  // `submit` must outlive this.
  JobAsker(const Submit& submit, std::optional<Duration> stall_timeout);

  // Submits the requests together, in the bulk lane. `on_submitted` is called once the backend has taken them all.
  std::vector<Answer> answer(std::vector<Request> requests, const std::stop_token& stop,
                             const std::function<void()>& on_submitted = {}) const;

  [[nodiscard]] Stall check_stall() const;

 private:
  struct Watch;

  const Submit& submit_;
  std::shared_ptr<Watch> watch_;  // a sink may outlive this
};

}  // namespace ommat
