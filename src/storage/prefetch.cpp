#include "storage/prefetch.h"

#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <deque>
#include <exception>
#include <mutex>
#include <new>
#include <thread>
#include <utility>

#include "base/byte_reading.h"
#include "base/fork.h"
#include "storage/stored_file.h"

namespace ommat {
namespace {

constexpr int kMaxPrefetchConnections = 256;

struct Subrange {
  ByteRange range;
  std::uint64_t memory_offset = 0;  // in its job's memory
  bool done = false;
  std::exception_ptr error;
};

// What one call of fetch() asked for. All that changes is guarded by the workers' mutex.
struct FetchJob {
  FetchJob() = default;
  FetchJob(const FetchJob&) = delete;
  FetchJob& operator=(const FetchJob&) = delete;
  ~FetchJob() {
    if (memory != nullptr) munmap(memory, bytes);
  }

  SharedSource source;
  std::vector<Subrange> parts;  // in the file's order
  std::uint64_t bytes = 0;
  std::stop_source dropped;

  bool has_budget = false;
  std::size_t started = 0;
  std::size_t finished = 0;
  std::exception_ptr error;
  std::uint8_t* memory = nullptr;  // Mapped, so that it returns to the system and not to some thread's heap.

  [[nodiscard]] bool ready() const { return !has_budget || error || finished == parts.size(); }
};

using SharedFetch = std::shared_ptr<FetchJob>;

// What lies past the file's end is left out, so that it is the read of it that fails.
std::vector<ByteRange> joined_ranges(std::vector<ByteRange> ranges, std::uint64_t file_size) {
  std::erase_if(ranges, [&](const ByteRange& range) { return range.offset >= file_size || range.size == 0; });
  for (ByteRange& range : ranges) range.size = std::min(range.size, file_size - range.offset);
  return join_ranges(std::move(ranges));
}

void add_subranges(FetchJob& job, ByteRange range, const PrefetchOptions& options) {
  const std::uint64_t count =
      std::clamp<std::uint64_t>(range.size / std::max<std::uint64_t>(options.min_subrange_bytes, 1), 1,
                                static_cast<std::uint64_t>(options.subranges));
  for (std::uint64_t i = 0, offset = range.offset; i < count; ++i) {
    const std::uint64_t size = range.size / count + (i < range.size % count ? 1 : 0);
    job.parts.push_back({.range = {offset, size}, .memory_offset = job.bytes});
    offset += size;
    job.bytes += size;
  }
}

}  // namespace

// One process's threads and budget.
class FetchWorkers {
 public:
  explicit FetchWorkers(const PrefetchOptions& options) : options_(options) {}

  [[nodiscard]] bool is_inherited() const { return generation_ != fork_generation(); }

  void add(const SharedFetch& job) {
    if (job->bytes == 0 || job->bytes > options_.budget_bytes) return;
    const std::scoped_lock lock(mutex_);
    const auto wanted = std::min(threads_.size() + job->parts.size(), static_cast<std::size_t>(options_.connections));
    while (threads_.size() < wanted) {
      threads_.emplace_back([this](const std::stop_token& stop) { work(stop); });
    }
    awaiting_budget_.push_back(job);
    grant_budget();
  }

  void drop(const SharedFetch& job) {
    job->dropped.request_stop();
    const std::scoped_lock lock(mutex_);
    std::erase(job->has_budget ? to_fetch_ : awaiting_budget_, job);
    if (job->has_budget) stats_.resident_bytes -= job->bytes;
    grant_budget();
  }

  [[nodiscard]] bool ready(const FetchJob& job) const {
    const std::scoped_lock lock(mutex_);
    return job.ready();
  }

  // For `part`, or for the whole job if that is null. False if the job is still waiting for budget, and so is not being
  // fetched.
  bool wait(const SharedFetch& job, const Subrange* part, const std::stop_token& stop, Duration& waited) {
    std::unique_lock lock(mutex_);
    if (!job->has_budget) return false;
    const auto arrived = [&] { return part == nullptr ? job->ready() : part->done; };
    if (!arrived()) {
      if (const auto place = std::ranges::find(to_fetch_, job); place != to_fetch_.end()) {
        std::rotate(to_fetch_.begin(), place, place + 1);
      }
      const Instant start = Clock::now();
      // It polls, since a callback on a stop token would be left dangling in a forked child.
      while (!arrived() && !stop.stop_requested()) arrival_.wait_for(lock, std::chrono::milliseconds(50));
      waited = Clock::now() - start;
      if (!arrived()) throw cancelled();
    }
    if (const std::exception_ptr error = part == nullptr ? job->error : part->error) std::rethrow_exception(error);
    return true;
  }

  void count_read_through(std::uint64_t bytes) {
    const std::scoped_lock lock(mutex_);
    stats_.read_through_bytes += bytes;
  }

  [[nodiscard]] PrefetchStats stats() const {
    const std::scoped_lock lock(mutex_);
    return stats_;
  }

 private:
  void grant_budget() {
    while (!awaiting_budget_.empty() &&
           awaiting_budget_.front()->bytes <= options_.budget_bytes - stats_.resident_bytes) {
      const SharedFetch& job = to_fetch_.emplace_back(std::move(awaiting_budget_.front()));
      awaiting_budget_.pop_front();
      job->has_budget = true;
      stats_.resident_bytes += job->bytes;
      stats_.peak_resident_bytes = std::max(stats_.peak_resident_bytes, stats_.resident_bytes);
      work_.notify_all();
    }
  }

  void work(const std::stop_token& stop) {
    while (true) {
      SharedFetch job;  // Declared first, so that its memory is freed outside the lock.
      std::unique_lock lock(mutex_);
      if (!work_.wait(lock, stop, [&] { return !to_fetch_.empty(); })) return;
      job = to_fetch_.front();
      Subrange& part = job->parts[job->started++];
      if (job->started == job->parts.size()) to_fetch_.pop_front();
      if (job->memory == nullptr) {
        void* memory = mmap(nullptr, job->bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (memory != MAP_FAILED) job->memory = static_cast<std::uint8_t*>(memory);
      }
      std::uint8_t* const memory = job->memory;

      lock.unlock();
      const std::exception_ptr error = fetch_part(*job, part, memory);
      lock.lock();

      part.done = true;
      part.error = error;
      ++job->finished;
      if (!job->error) job->error = error;
      if (!error) stats_.fetched_bytes += part.range.size;
      arrival_.notify_all();
    }
  }

  static std::exception_ptr fetch_part(const FetchJob& job, const Subrange& part, std::uint8_t* memory) {
    try {
      if (memory == nullptr) throw std::bad_alloc();
      const std::span into(memory + part.memory_offset, part.range.size);
      if (const auto* file = dynamic_cast<const StoredFile*>(job.source.get())) {
        file->read_until(part.range.offset, into, job.dropped.get_token());
      } else {
        job.source->read(part.range.offset, into);
      }
      return nullptr;
    } catch (...) {
      return std::current_exception();
    }
  }

  PrefetchOptions options_;
  std::uint64_t generation_ = fork_generation();
  mutable std::mutex mutex_;
  std::condition_variable_any work_;
  std::condition_variable arrival_;
  std::deque<SharedFetch> awaiting_budget_;
  std::deque<SharedFetch> to_fetch_;  // Each has its budget, and parts that are not started.
  PrefetchStats stats_;
  std::vector<std::jthread> threads_;  // Last, so that they are joined before the rest is destroyed.
};

namespace {

// A child has none of the threads that the destructor would join, so it leaves what it inherited alone.
void delete_unless_inherited(FetchWorkers* workers) {
  if (!workers->is_inherited()) delete workers;
}

// In a forked child, one that the parent made reads everything from the file itself.
class PrefetchedFile final : public Prefetched {
 public:
  // `workers` is null for a file that needs no fetching.
  PrefetchedFile(std::shared_ptr<FetchWorkers> workers, SharedFetch job)
      : workers_(std::move(workers)), job_(std::move(job)) {}
  PrefetchedFile(const PrefetchedFile&) = delete;
  PrefetchedFile& operator=(const PrefetchedFile&) = delete;
  ~PrefetchedFile() override {
    if (is_fetched()) workers_->drop(job_);
  }

  [[nodiscard]] std::uint64_t size() const override { return job_->source->size(); }
  [[nodiscard]] bool ready() const override { return !is_fetched() || workers_->ready(*job_); }
  [[nodiscard]] Duration waited() const override { return Duration(waited_.load()); }

  void wait(const std::stop_token& stop) const override {
    if (is_fetched()) wait_for(nullptr, stop);
  }

  void read(std::uint64_t offset, std::span<std::uint8_t> into) const override {
    if (!is_fetched() || !ByteRange{offset, into.size()}.lies_within(size())) return job_->source->read(offset, into);
    const std::vector<Subrange>& parts = job_->parts;
    auto part = std::ranges::partition_point(parts, [&](const Subrange& one) { return one.range.end() <= offset; });
    while (!into.empty()) {
      std::uint64_t count = into.size();
      const bool touches = part != parts.end() && part->range.offset < offset + count;
      if (!touches || !wait_for(&*part, {})) {
        read_through(offset, into);
      } else if (offset < part->range.offset) {
        count = part->range.offset - offset;
        read_through(offset, into.first(count));
      } else {
        count = std::min(count, part->range.end() - offset);
        std::copy_n(job_->memory + part->memory_offset + (offset - part->range.offset), count, into.data());
        ++part;
      }
      offset += count;
      into = into.subspan(count);
    }
  }

 private:
  [[nodiscard]] bool is_fetched() const { return workers_ && !workers_->is_inherited(); }

  bool wait_for(const Subrange* part, const std::stop_token& stop) const {
    Duration waited{};
    const bool held = workers_->wait(job_, part, stop, waited);
    waited_ += waited.count();
    return held;
  }

  void read_through(std::uint64_t offset, std::span<std::uint8_t> into) const {
    const Instant start = Clock::now();
    job_->source->read(offset, into);
    waited_ += (Clock::now() - start).count();
    workers_->count_read_through(into.size());
  }

  std::shared_ptr<FetchWorkers> workers_;
  SharedFetch job_;
  mutable std::atomic<Duration::rep> waited_ = 0;
};

}  // namespace

Prefetcher::Prefetcher(const PrefetchOptions& options) : options_(options) {
  if (options.subranges < 1) throw bad_input("{} sub-ranges were asked for; give 1 or more", options.subranges);
  if (options.connections < 1 || options.connections > kMaxPrefetchConnections) {
    throw bad_input("{} connections were asked for; give 1 to {}", options.connections, kMaxPrefetchConnections);
  }
}

std::shared_ptr<FetchWorkers> Prefetcher::workers() const {
  const ForkSafeLock lock(mutex_);
  if (!workers_ || workers_->is_inherited()) workers_ = {new FetchWorkers(options_), delete_unless_inherited};
  return workers_;
}

std::shared_ptr<const Prefetched> Prefetcher::fetch(SharedSource source, std::vector<ByteRange> ranges) const {
  const auto job = std::make_shared<FetchJob>();
  job->source = std::move(source);
  const auto* file = dynamic_cast<const StoredFile*>(job->source.get());
  if (file != nullptr && file->is_local()) return std::make_shared<PrefetchedFile>(nullptr, job);

  for (const ByteRange& range : joined_ranges(std::move(ranges), job->source->size())) {
    add_subranges(*job, range, options_);
  }
  auto prefetched = std::make_shared<PrefetchedFile>(workers(), job);
  workers()->add(job);
  return prefetched;
}

PrefetchStats Prefetcher::stats() const { return workers()->stats(); }

}  // namespace ommat
