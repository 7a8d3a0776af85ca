#include "journal/runner.h"

#include <algorithm>
#include <condition_variable>
#include <deque>
#include <iterator>
#include <mutex>
#include <thread>
#include <utility>

#include "base/pause.h"
#include "policy/blame.h"

namespace ommat {
namespace {

constexpr std::size_t kItemsReadAtOnce = 256;
constexpr auto kProgressEvery = std::chrono::milliseconds(200);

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

// Each of its threads takes one item at a time from the journal to its result, so one item's media load while others
// are being answered.
class JobRun {
 public:
  JobRun(Journal& journal, const Work& work, const Submit& submit, const RunOptions& options,
         const std::stop_token& stop)
      : journal_(journal),
        work_(work),
        submit_(submit),
        options_(options),
        cancel_(stop),
        progress_{.counts = journal.counts()},
        blame_(options.patience, progress_.counts.answered > 0) {}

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
  enum class Stage { reading, answering };

  void run_pass() {
    threads_.clear();
    next_position_ = 0;
    working_ = std::min(options_.window, static_cast<std::size_t>(progress_.counts.pending()));
    const std::size_t count = working_;
    threads_.reserve(count);
    for (std::size_t i = 0; i < count; ++i) threads_.emplace_back([this] { work(); });
    while (!wait_briefly()) report();
    report();
  }

  // True once every thread has ended.
  bool wait_briefly() {
    std::unique_lock lock(mutex_);
    if (ended_.wait_for(lock, kProgressEvery, [this] { return working_ == 0; })) return true;
    const bool has_waited_enough = halt_ && Clock::now() - halted_ > options_.patience;
    lock.unlock();
    if (has_waited_enough) cancel_.stop();
    return false;
  }

  void report() {
    std::unique_lock lock(mutex_);
    JobProgress progress = progress_;
    lock.unlock();
    progress.elapsed = Clock::now() - started_;
    if (options_.on_progress) options_.on_progress(progress);
  }

  void work() {
    try {
      while (std::optional<JobItem> item = take()) {
        std::optional<ItemResult> result = process(*item);
        item->frame.reset();
        if (result) record({*std::move(item), *std::move(result)});
      }
    } catch (const std::exception& thrown) {
      halt(as_error(thrown));
    }
    const std::scoped_lock lock(mutex_);
    --working_;
    ended_.notify_one();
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

  std::optional<JobItem> take() {
    const std::scoped_lock turn(taking_);
    if (is_ending()) return std::nullopt;
    if (queue_.empty() && next_position_) {
      std::ranges::move(journal_.pending(*next_position_, kItemsReadAtOnce), std::back_inserter(queue_));
      next_position_ = queue_.empty() ? std::nullopt : std::optional(queue_.back().position + 1);
    }
    if (queue_.empty()) return std::nullopt;
    JobItem item = std::move(queue_.front());
    queue_.pop_front();
    if (work_.read_in_order) work_.read_in_order(item, cancel_.token());
    return item;
  }

  // Throws the errors that are not the item's fault. Returns nothing for an item that is deferred to the second pass.
  std::optional<ItemResult> process(const JobItem& item) {
    using Action = BlamePolicy::Action;
    for (int failures = 0, waits = 0;;) {
      Stage stage = Stage::reading;
      try {
        std::vector<Request> requests = work_.ask(item, cancel_.token());
        stage = Stage::answering;
        return ItemResult{.text = work_.conclude(item, answer(std::move(requests)))};
      } catch (const Error& error) {
        if (cancel_.token().stop_requested()) throw cancelled();
        const Action action = choose_action(error, stage, failures);
        if (action == Action::halt_job) throw;
        if (action == Action::fail_item) return failed(item, error);
        if (action == Action::defer) return std::nullopt;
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

  ItemResult failed(const JobItem& item, const Error& error) const {
    return {.text = work_.conclude_failure ? work_.conclude_failure(item, error) : "", .error = error.what()};
  }

  std::vector<Answer> answer(std::vector<Request> requests) {
    const ChildStop item_stop(cancel_.token());
    const std::size_t count = requests.size();
    std::vector<AnswerReader> readers(count);
    for (std::size_t i = 0; i < count; ++i) {
      requests[i].lane = Lane::bulk;
      submit_(std::move(requests[i]), readers[i].sink(), item_stop.token());
    }
    std::vector<Answer> answers;
    answers.reserve(count);
    for (AnswerReader& reader : readers) answers.push_back(reader.read());
    return answers;
  }

  // One item can break a server, and one row of a table can name a host that is gone. To tell that from a dead server
  // or network, this tries something that is known to work.
  bool is_service_down(Stage stage) {
    try {
      if (stage == Stage::answering) {
        answer({Request{.messages = {{"user", {std::string("Hello")}}}, .max_tokens = 1}});
        return false;
      }
      if (!work_.has_separate_hosts) return true;
      const std::optional<JobItem> answered = journal_.first_answered();
      return answered && work_.ask(*answered, cancel_.token()).empty();
    } catch (const Error&) {
      return true;
    }
  }

  // Results that arrive during one commit share the next.
  void record(Journal::Entry entry) {
    std::unique_lock lock(mutex_);
    unrecorded_.push_back(std::move(entry));
    lock.unlock();

    const std::scoped_lock turn(recording_);
    lock.lock();
    const std::vector<Journal::Entry> entries = std::exchange(unrecorded_, {});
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
  const Submit& submit_;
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
  std::vector<Journal::Entry> unrecorded_;
  std::optional<Error> halt_;
  std::optional<Error> deferred_error_;  // why the last deferred item failed
  Instant halted_;
  BlamePolicy blame_;

  std::vector<std::jthread> threads_;
};

}  // namespace

Submit submit_to(Backend& backend) {
  return [&backend](Request request, EventSink sink, std::stop_token stop) {
    const std::size_t cap = request.max_tokens.value_or(kDefaultMaxTokens);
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
