#pragma once

#include <functional>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "base/answer.h"
#include "base/backend.h"
#include "journal/journal.h"

namespace ommat {

// Submits one request, and may block. It either throws, or ensures that `sink` gets a last event.
// Stopping `stop` cancels the request.
using Submit = std::function<void(Request request, EventSink sink, std::stop_token stop)>;

// Validates, loads and starts. A request without max_tokens gets `default_max_tokens`, or what the context has left.
Submit submit_to(Backend& backend, std::size_t default_max_tokens = kDefaultMaxTokens);

// What a front end does with an item. The functions run on several threads at once.
struct Work {
  // The item's requests, which are submitted together, in the bulk lane.
  std::function<std::vector<Request>(const JobItem&, const std::stop_token&)> ask;

  // The text to keep, from an answer for each request.
  std::function<std::string(const JobItem&, const std::vector<Answer>&)> conclude;

  // Optional: the text to keep beside the message of a failed item.
  std::function<std::string(const JobItem&, const Error&)> conclude_failure;

  // Optional: called for one item at a time, in the source's order, before `ask`.
  std::function<void(JobItem&, const std::stop_token&)> read_in_order;

  // Optional: the item's content version when its media have this one. By default the two are the same.
  std::function<std::string(const JobItem&, const std::string& media_version)> content_version;

  // Optional: whether the place that all items are read from has gone.
  std::function<bool()> is_source_gone;

  // Whether each item names its own host, so that one which cannot be read says nothing about the others.
  bool has_separate_hosts = false;

  // Whether each item is a whole request, as in a batch, so that no refusal says anything about the others.
  bool are_items_independent = false;
};

struct JobProgress {
  JobCounts counts;
  std::int64_t finished_now = 0;  // in this run
  Duration elapsed{};
  std::optional<Duration> stalled_for;  // only when users should be warned
};

inline constexpr std::size_t kMaxWindow = 1024;
inline constexpr double kLeastStallSeconds = 1;
inline constexpr double kMostStallSeconds = 86'400;

struct RunOptions {
  std::size_t window = 8;                               // items in flight, which is the most that a crash can cost
  std::function<void(const JobProgress&)> on_progress;  // on the caller's thread: first, last and a few times a second
  std::optional<Duration> stall_timeout;  // the longest that the backend may have requests and say nothing
};

// Works through the journal's pending items, and records each before its slot in the window is used again.
//
// An item that is at fault gets an error as its result. When the source, the backend, the network or the disk is, the
// items in flight are left to finish, and then that error is thrown; the rest stay pending. `stop` throws
// Fault::cancelled. The notices that `work` and `submit` raise about an item are kept with its answer.
void run_job(Journal& journal, const Work& work, const Submit& submit, const RunOptions& options,
             const std::stop_token& stop);

}  // namespace ommat
