#include "journal/runner.h"

#include <fmt/chrono.h>

#include <algorithm>
#include <condition_variable>
#include <deque>
#include <iterator>
#include <mutex>
#include <thread>
#include <utility>

#include "base/notice.h"
#include "base/option.h"
#include "base/pause.h"
#include "journal/asker.h"
#include "journal/refusals.h"
#include "policy/blame.h"

namespace ommat {
namespace {

constexpr std::size_t kItemsReadAtOnce = 256;
constexpr auto kProgressEvery = std::chrono::milliseconds(200);
// The longest wait for an overloaded backend that lets no item through, and for the items in flight after a halt.
constexpr auto kPatience = std::chrono::seconds(30);

// Each of its threads takes one item at a time from the journal to its result, so one item's media load while others
// are being answered.
class JobRun {
 public:
  JobRun(Journal& journal, const Work& work, const Submit& submit, const RunOptions& options,
         const std::stop_token& stop)
      : journal_(journal),
        work_(work),
        asker_(submit, options.stall_timeout),
        options_(options),
        cancel_(stop),
        progress_{.counts = journal.counts()},
        blame_(kPatience, progress_.counts.answered > 0, work.are_items_independent) {}

  ~JobRun() {
    cancel_.stop();
    threads_.clear();
  }

  void run() {
    report();
    run_pass();
    if (deferred_error_ && progress_.counts.answered > 0 && !is_ending()) run_pass();
    if (progress_.counts.pending() == 0) return;
    if (halt_) throw Error(*halt_);
    throw deferred_error_ && !is_ending() ? *deferred_error_ : cancelled();
  }

 private:
  // `preparing` is the backend's look at the request, and the decoding of its media.
  enum class Stage { reading, preparing, answering, concluding };

  using Entries = HeldRefusals::Entries;
  using Origin = HeldRefusals::Origin;

  struct TakenItem {
    JobItem item;
    std::uint64_t number = 0;  // in the order in which this run started them
  };

  struct Tried {
    std::optional<ItemResult> result;  // nothing for an item that is deferred to the second pass
    std::optional<Origin> doubt;       // of an error that may not be the item's fault
  };

  void run_pass() {
    next_position_ = 0;
    run_threads(std::min(options_.window, static_cast<std::size_t>(progress_.counts.pending())), [this] { work(); });
    run_threads(1, [this] { settle_refusals(/*is_last=*/true); });
  }

  void run_threads(std::size_t count, const std::function<void()>& task) {
    threads_.clear();
    working_ = count;
    threads_.reserve(count);
    for (std::size_t i = 0; i < count; ++i) threads_.emplace_back([this, task] { run_thread(task); });
    while (!wait_briefly()) report();
    report();
  }

  void run_thread(const std::function<void()>& task) {
    try {
      task();
    } catch (const std::exception& thrown) {
      halt(as_error(thrown));
    }
    const std::scoped_lock lock(mutex_);
    --working_;
    ended_.notify_one();
  }

  // True once every thread has ended.
  bool wait_briefly() {
    std::unique_lock lock(mutex_);
    if (ended_.wait_for(lock, kProgressEvery, [this] { return working_ == 0; })) return true;
    const bool has_waited_enough = halt_ && Clock::now() - halted_ > kPatience;
    lock.unlock();
    if (has_waited_enough) cancel_.stop();
    return false;
  }

  void report() {
    std::unique_lock lock(mutex_);
    JobProgress progress = progress_;
    lock.unlock();
    progress.elapsed = Clock::now() - started_;
    const JobAsker::Stall stall = asker_.check_stall();
    if (stall.action == StallPolicy::Action::warn) progress.stalled_for = stall.silence;
    if (stall.action == StallPolicy::Action::halt_job) {
      halt(failure("no answer has come for {}; check the server, or raise {} if it is only slow",
                   std::chrono::round<std::chrono::seconds>(stall.silence), option::kStallTimeout));
      cancel_.stop();
    }
    if (options_.on_progress) options_.on_progress(progress);
  }

  void work() {
    for (NoticeCollector collector; std::optional<TakenItem> taken = take();) {
      Tried tried = process(taken->item);
      Notices notices = collector.take();
      if (!tried.result) continue;
      Journal::Entry entry{std::move(taken->item), *std::move(tried.result)};
      entry.item.frame.reset();
      entry.result.content_version = version_if_changed(entry.item);
      if (tried.doubt) {
        refusals_.hold(*tried.doubt, std::move(entry));
        continue;
      }
      Entries settled;
      if (!entry.result.error) {
        entry.result.notices = std::move(notices);
        settled = refusals_.after_answer(entry.item, taken->number);
      }
      settled.push_back(std::move(entry));
      record(std::move(settled));
    }
  }

  void halt(const Error& error) {
    const std::scoped_lock lock(mutex_);
    if (halt_) return;
    halt_ = error;
    halted_ = Clock::now();
  }

  bool is_ending() {
    const std::scoped_lock lock(mutex_);
    return halt_ || cancel_.token().stop_requested();
  }

  std::optional<TakenItem> take() {
    const std::scoped_lock in_order(taking_);
    settle_refusals(/*is_last=*/false);
    if (is_ending()) return std::nullopt;
    if (queue_.empty() && next_position_) {
      std::ranges::move(journal_.pending(*next_position_, kItemsReadAtOnce), std::back_inserter(queue_));
      next_position_ = queue_.empty() ? std::nullopt : std::optional(queue_.back().position + 1);
    }
    if (queue_.empty()) return std::nullopt;
    JobItem item = std::move(queue_.front());
    queue_.pop_front();
    const std::uint64_t number = refusals_.start_item();
    if (work_.read_in_order) work_.read_in_order(item, cancel_.token());
    return TakenItem{std::move(item), number};
  }

  // Throws the errors that are not the item's fault.
  Tried process(const JobItem& item) {
    using Action = BlamePolicy::Action;
    for (int failures = 0, waits = 0;;) {
      Stage stage = Stage::reading;
      try {
        std::vector<Request> requests = work_.ask(item, cancel_.token());
        stage = Stage::preparing;
        const std::vector<Answer> answers =
            asker_.answer(std::move(requests), cancel_.token(), [&] { stage = Stage::answering; });
        stage = Stage::concluding;
        return {ItemResult{.text = work_.conclude(item, answers)}};
      } catch (const Error& error) {
        if (cancel_.token().stop_requested()) throw cancelled();
        const Action action = choose_action(error, stage, failures);
        if (action == Action::halt_job) throw;
        if (action == Action::fail_item) return failed(item, error, stage);
        if (action == Action::defer) return {};
        if (action == Action::back_off) pause_for(BlamePolicy::back_off(waits++), cancel_.token());
      }
    }
  }

  BlamePolicy::Action choose_action(const Error& error, Stage stage, int& failures) {
    std::unique_lock lock(mutex_);
    BlamePolicy::Action action = blame_.after_error(error.fault(), halt_.has_value(), Clock::now());
    if (action != BlamePolicy::Action::probe) return action;
    lock.unlock();
    const bool is_up = !is_service_down(stage);
    lock.lock();
    action = blame_.after_probe(is_up, ++failures);
    if (action == BlamePolicy::Action::defer) deferred_error_ = error;
    return action;
  }

  Tried failed(const JobItem& item, const Error& error, Stage stage) const {
    Tried tried{
        ItemResult{.text = work_.conclude_failure ? work_.conclude_failure(item, error) : "", .error = error.what()}};
    if (!is_refusal(error.fault()) || work_.are_items_independent) return tried;
    if (stage == Stage::reading) tried.doubt = Origin::source;
    if (stage == Stage::answering) tried.doubt = Origin::backend;
    return tried;
  }

  [[nodiscard]] std::optional<std::string> version_if_changed(const JobItem& item) const {
    if (!item.media_version) return std::nullopt;
    std::string read = work_.content_version ? work_.content_version(item, *item.media_version) : *item.media_version;
    return read == item.content_version ? std::nullopt : std::optional(std::move(read));
  }

  void settle_refusals(bool is_last) {
    for (const Origin origin : {Origin::source, Origin::backend}) {
      if (is_ending()) return;
      std::unique_lock lock(mutex_);
      const bool has_answers = progress_.counts.answered > 0;
      lock.unlock();
      try {
        record(refusals_.settle(origin, is_last, has_answers, cancel_.token()));
      } catch (const Error& error) {
        halt(error);  // here, so that no other thread takes an item first
      }
    }
  }

  // One item can break a server, and one row of a table can name a host that is gone. To tell that from a dead server
  // or network, this tries something that is known to work.
  bool is_service_down(Stage stage) {
    try {
      if (stage != Stage::reading) {
        asker_.answer({Request{.messages = {{"user", {std::string("Hello")}}}, .max_tokens = 1}}, cancel_.token());
        return false;
      }
      if (!work_.has_separate_hosts) return true;
      const std::optional<JobItem> answered = journal_.first_answered();
      return answered && work_.ask(*answered, cancel_.token()).empty();
    } catch (const Error&) {
      return true;
    }
  }

  // Group commit: the results that arrive during one transaction share the next.
  void record(Entries settled) {
    if (settled.empty()) return;
    std::unique_lock lock(mutex_);
    std::ranges::move(settled, std::back_inserter(unrecorded_));
    lock.unlock();

    const std::scoped_lock one_writer(recording_);
    lock.lock();
    const Entries entries = std::exchange(unrecorded_, {});
    lock.unlock();
    if (entries.empty()) return;
    try {
      journal_.record(entries);
    } catch (const std::exception& thrown) {
      halt(as_error(thrown));
      cancel_.stop();  // the results in flight could not be recorded either
      return;
    }
    lock.lock();
    for (const Journal::Entry& recorded : entries) {
      ++progress_.finished_now;
      ++(recorded.result.error ? progress_.counts.failed : progress_.counts.answered);
      if (!recorded.result.error) blame_.after_answer();
    }
  }

  Journal& journal_;
  const Work& work_;
  const JobAsker asker_;
  HeldRefusals refusals_{work_, asker_};
  const RunOptions& options_;
  const Instant started_ = Clock::now();
  ChildStop cancel_;

  std::mutex taking_;  // guards the next two, and keeps reading in the source's order
  std::deque<JobItem> queue_;
  std::optional<std::int64_t> next_position_ = 0;

  std::mutex recording_;

  std::mutex mutex_;  // guards the rest
  std::condition_variable ended_;
  std::size_t working_ = 0;
  JobProgress progress_;
  Entries unrecorded_;
  std::optional<Error> halt_;
  std::optional<Error> deferred_error_;  // why the last deferred item failed
  Instant halted_;
  BlamePolicy blame_;

  std::vector<std::jthread> threads_;
};

}  // namespace

Submit submit_to(Backend& backend, std::size_t default_max_tokens) {
  return [&backend, default_max_tokens](Request request, EventSink sink, std::stop_token stop) {
    const std::size_t cap = request.max_tokens.value_or(default_max_tokens);
    const std::unique_ptr<Ticket> ticket = backend.validate(std::move(request));
    ticket->load(stop);
    ticket->start(std::min(cap, ticket->max_tokens()), std::move(sink), std::move(stop));
  };
}

void run_job(Journal& journal, const Work& work, const Submit& submit, const RunOptions& options,
             const std::stop_token& stop) {
  if (options.window == 0 || options.window > kMaxWindow) {
    throw bad_input("{} items in flight are asked for; give 1 to {}", options.window, kMaxWindow);
  }
  JobRun(journal, work, submit, options, stop).run();
}

}  // namespace ommat
