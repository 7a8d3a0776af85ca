#include "journal/runner.h"

#include <algorithm>
#include <condition_variable>
#include <deque>
#include <iterator>
#include <mutex>
#include <thread>
#include <utility>

#include "base/pause.h"

namespace ommat {
namespace {

constexpr std::size_t kItemsReadAtOnce = 256;
constexpr auto kProgressEvery = std::chrono::milliseconds(200);
constexpr auto kFirstBusyWait = std::chrono::milliseconds(100);
constexpr auto kLongestBusyWait = std::chrono::milliseconds(5000);

// An item is blamed for a failure once it has failed this often while the service answered otherwise.
constexpr int kTriesBeforeBlame = 2;
// So many blamed items with no answer between them mean that the service is at fault after all.
constexpr int kMostBlamedInARow = 16;

// Stops when its parent does, and when it goes.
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
      : journal_(journal), work_(work), submit_(submit), options_(options), cancel_(stop) {}

  ~JobRun() {
    cancel_.stop();
    threads_.clear();
  }

  void run() {
    progress_.counts = journal_.counts();
    report();
    work_through();
    if (set_aside_ && progress_.counts.answered > 0 && !is_ending()) work_through();
    if (progress_.counts.pending() == 0) return;
    if (halt_) throw Error(*halt_);
    throw set_aside_ && !is_ending() ? *set_aside_ : cancelled();
  }

 private:
  enum class Stage { reading, answering };

  void work_through() {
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
        std::optional<ItemResult> result = settle(*item);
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
    if (line_.empty() && next_position_) {
      std::ranges::move(journal_.pending(*next_position_, kItemsReadAtOnce), std::back_inserter(line_));
      next_position_ = line_.empty() ? std::nullopt : std::optional(line_.back().position + 1);
    }
    if (line_.empty()) return std::nullopt;
    JobItem item = std::move(line_.front());
    line_.pop_front();
    if (work_.read_in_order) work_.read_in_order(item, cancel_.token());
    return item;
  }

  // Throws what is not the item's fault. Gives nothing where only other items can tell whose fault it is.
  std::optional<ItemResult> settle(const JobItem& item) {
    std::chrono::milliseconds busy_wait = kFirstBusyWait;
    for (int failures = 0;;) {
      Stage stage = Stage::reading;
      try {
        std::vector<Request> requests = work_.ask(item, cancel_.token());
        stage = Stage::answering;
        return ItemResult{.text = work_.conclude(item, answer(std::move(requests)))};
      } catch (const Error& error) {
        if (cancel_.token().stop_requested()) throw cancelled();
        if (error.fault() == Fault::bad_input || error.fault() == Fault::context_exceeded) return failed(item, error);
        if (error.fault() == Fault::cancelled || is_ending()) throw;
        if (error.fault() == Fault::overloaded) {
          if (has_lost_patience()) throw;
          pause_for(busy_wait, cancel_.token());
          busy_wait = std::min(2 * busy_wait, kLongestBusyWait);
          continue;
        }
        if (is_service_down(stage)) throw;
        if (set_aside_if_none_answered(error)) return std::nullopt;
        if (++failures < kTriesBeforeBlame) continue;
        if (!may_blame()) throw;
        return failed(item, error);
      }
    }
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
  // or network, this tries something that is known to be sound.
  bool is_service_down(Stage stage) {
    try {
      if (stage == Stage::answering) {
        answer({Request{.messages = {{"user", {std::string("Hello")}}}, .max_tokens = 1}});
        return false;
      }
      if (!work_.has_separate_hosts) return true;
      const std::optional<JobItem> sound = journal_.first_answered();
      return sound && work_.ask(*sound, cancel_.token()).empty();
    } catch (const Error&) {
      return true;
    }
  }

  // A server that greets may still fail on every picture, so the item waits for a second pass.
  bool set_aside_if_none_answered(const Error& error) {
    const std::scoped_lock lock(mutex_);
    if (progress_.counts.answered > 0) return false;
    if (++blamed_in_a_row_ > kMostBlamedInARow) throw Error(error);
    set_aside_ = error;
    return true;
  }

  bool may_blame() {
    const std::scoped_lock lock(mutex_);
    return ++blamed_in_a_row_ <= kMostBlamedInARow;
  }

  bool has_lost_patience() {
    const std::scoped_lock lock(mutex_);
    if (!busy_since_) busy_since_ = Clock::now();
    return Clock::now() - *busy_since_ >= options_.patience;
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
      cancel_.stop();  // what is in flight could not be kept either
      return;
    }
    lock.lock();
    for (const Journal::Entry& recorded : entries) {
      ++progress_.finished_now;
      ++(recorded.result.error ? progress_.counts.failed : progress_.counts.answered);
      if (recorded.result.error) continue;
      blamed_in_a_row_ = 0;
      busy_since_.reset();
    }
  }

  Journal& journal_;
  const Work& work_;
  const Submit& submit_;
  const RunOptions& options_;
  const Instant started_ = Clock::now();
  ChildStop cancel_;

  std::mutex taking_;  // guards the next two, and keeps reading in the source's order
  std::deque<JobItem> line_;
  std::optional<std::int64_t> next_position_ = 0;

  std::mutex recording_;

  std::mutex mutex_;  // guards the rest
  std::condition_variable ended_;
  std::size_t working_ = 0;
  JobProgress progress_;
  std::vector<Journal::Entry> unrecorded_;
  std::optional<Error> halt_;
  std::optional<Error> set_aside_;  // why the last such item failed
  Instant halted_;
  std::optional<Instant> busy_since_;
  int blamed_in_a_row_ = 0;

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
