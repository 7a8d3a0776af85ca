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
  std::uint64_t place = 0;  // in its order's memory
  bool done = false;
  std::exception_ptr error;
};

// What one call of fetch() asked for. All that changes is guarded by the workers' mutex.
struct FetchOrder {
  FetchOrder() = default;
  FetchOrder(const FetchOrder&) = delete;
  FetchOrder& operator=(const FetchOrder&) = delete;
  ~FetchOrder() {
    if (memory != nullptr) munmap(memory, bytes);
  }

  SharedSource source;
  std::vector<Subrange> parts;  // in the file's order
  std::uint64_t bytes = 0;
  std::stop_source dropped;

  bool has_room = false;
  std::size_t started = 0;
  std::size_t finished = 0;
  std::exception_ptr error;
  std::uint8_t* memory = nullptr;  // Mapped, so that it returns to the system and not to some thread's heap.

  [[nodiscard]] bool ready() const { return !has_room || error || finished == parts.size(); }
};

using SharedOrder = std::shared_ptr<FetchOrder>;

// What lies past the file's end is left out, so that it is the read of it that fails.
std::vector<ByteRange> joined_ranges(std::vector<ByteRange> ranges, std::uint64_t file_size) {
  std::erase_if(ranges, [&](const ByteRange& range) { return range.offset >= file_size || range.size == 0; });
  for (ByteRange& range : ranges) range.size = std::min(range.size, file_size - range.offset);
  return join_ranges(std::move(ranges));
}

void add_subranges(FetchOrder& order, ByteRange range, const PrefetchOptions& options) {
  const std::uint64_t count =
      std::clamp<std::uint64_t>(range.size / std::max<std::uint64_t>(options.min_subrange_bytes, 1), 1,
                                static_cast<std::uint64_t>(options.subranges));
  for (std::uint64_t i = 0, offset = range.offset; i < count; ++i) {
    const std::uint64_t size = range.size / count + (i < range.size % count ? 1 : 0);
    order.parts.push_back({.range = {offset, size}, .place = order.bytes});
    offset += size;
    order.bytes += size;
  }
}

// One process's threads and budget.
class FetchWorkers {
 public:
  explicit FetchWorkers(const PrefetchOptions& options) : options_(options) {}
  FetchWorkers(const FetchWorkers&) = delete;
  FetchWorkers& operator=(const FetchWorkers&) = delete;
  ~FetchWorkers() {
    {
      const std::scoped_lock lock(mutex_);
      closing_ = true;
    }
    work_.notify_all();
    threads_.clear();
  }

  [[nodiscard]] bool is_inherited() const { return generation_ != fork_generation(); }

  void add(const SharedOrder& order) {
    if (order->bytes == 0 || order->bytes > options_.budget_bytes) return;
    const std::scoped_lock lock(mutex_);
    const auto wanted = std::min(threads_.size() + order->parts.size(), static_cast<std::size_t>(options_.connections));
    while (threads_.size() < wanted) threads_.emplace_back([this] { work(); });
    without_room_.push_back(order);
    give_room();
  }

  void drop(const SharedOrder& order) {
    order->dropped.request_stop();
    const std::scoped_lock lock(mutex_);
    std::erase(order->has_room ? to_fetch_ : without_room_, order);
    if (order->has_room) stats_.resident_bytes -= order->bytes;
    give_room();
  }

  [[nodiscard]] bool ready(const FetchOrder& order) const {
    const std::scoped_lock lock(mutex_);
    return order.ready();
  }

  // For `part`, or for the whole order if that is null. False if the order has no room, and so is not on its way.
  bool wait(const SharedOrder& order, const Subrange* part, const std::stop_token& stop, Duration& waited) {
    std::unique_lock lock(mutex_);
    if (!order->has_room) return false;
    const auto arrived = [&] { return part == nullptr ? order->ready() : part->done; };
    if (!arrived()) {
      if (const auto place = std::ranges::find(to_fetch_, order); place != to_fetch_.end()) {
        std::rotate(to_fetch_.begin(), place, place + 1);
      }
      const Instant start = Clock::now();
      // It polls, since a callback on a stop token would be left dangling in a forked child.
      while (!arrived() && !stop.stop_requested()) arrival_.wait_for(lock, std::chrono::milliseconds(50));
      waited = Clock::now() - start;
      if (!arrived()) throw cancelled();
    }
    if (const std::exception_ptr error = part == nullptr ? order->error : part->error) std::rethrow_exception(error);
    return true;
  }

  void count(Duration waited, std::uint64_t read_through_bytes) {
    const std::scoped_lock lock(mutex_);
    stats_.waited += waited;
    stats_.read_through_bytes += read_through_bytes;
  }

  [[nodiscard]] PrefetchStats stats() const {
    const std::scoped_lock lock(mutex_);
    return stats_;
  }

 private:
  void give_room() {
    while (!without_room_.empty() && without_room_.front()->bytes <= options_.budget_bytes - stats_.resident_bytes) {
      const SharedOrder& order = to_fetch_.emplace_back(std::move(without_room_.front()));
      without_room_.pop_front();
      order->has_room = true;
      stats_.resident_bytes += order->bytes;
      stats_.peak_resident_bytes = std::max(stats_.peak_resident_bytes, stats_.resident_bytes);
      work_.notify_all();
    }
  }

  void work() {
    while (true) {
      SharedOrder order;  // Declared first, so that its memory is freed outside the lock.
      std::unique_lock lock(mutex_);
      work_.wait(lock, [&] { return closing_ || !to_fetch_.empty(); });
      if (closing_) return;
      order = to_fetch_.front();
      Subrange& part = order->parts[order->started++];
      if (order->started == order->parts.size()) to_fetch_.pop_front();
      if (order->memory == nullptr) {
        void* memory = mmap(nullptr, order->bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (memory != MAP_FAILED) order->memory = static_cast<std::uint8_t*>(memory);
      }
      std::uint8_t* const memory = order->memory;

      lock.unlock();
      const std::exception_ptr error = fetch_part(*order, part, memory);
      lock.lock();

      part.done = true;
      part.error = error;
      ++order->finished;
      if (!order->error) order->error = error;
      if (!error) stats_.fetched_bytes += part.range.size;
      arrival_.notify_all();
    }
  }

  static std::exception_ptr fetch_part(const FetchOrder& order, const Subrange& part, std::uint8_t* memory) {
    try {
      if (memory == nullptr) throw std::bad_alloc();
      const std::span into(memory + part.place, part.range.size);
      if (const auto* file = dynamic_cast<const StoredFile*>(order.source.get())) {
        file->read_until(part.range.offset, into, order.dropped.get_token());
      } else {
        order.source->read(part.range.offset, into);
      }
      return nullptr;
    } catch (...) {
      return std::current_exception();
    }
  }

  PrefetchOptions options_;
  std::uint64_t generation_ = fork_generation();
  mutable std::mutex mutex_;
  std::condition_variable work_;
  std::condition_variable arrival_;
  std::deque<SharedOrder> without_room_;
  std::deque<SharedOrder> to_fetch_;  // Each has room, and parts that are not started.
  PrefetchStats stats_;
  bool closing_ = false;
  std::vector<std::jthread> threads_;
};

// A child has none of the threads that the destructor would join, so it leaves what it inherited alone.
void delete_unless_inherited(FetchWorkers* workers) {
  if (!workers->is_inherited()) delete workers;
}

// In a forked child, one that the parent made reads everything from the file itself.
class PrefetchedFile final : public Prefetched {
 public:
  // `workers` is null for a file that needs no fetching.
  PrefetchedFile(std::shared_ptr<FetchWorkers> workers, SharedOrder order)
      : workers_(std::move(workers)), order_(std::move(order)) {}
  PrefetchedFile(const PrefetchedFile&) = delete;
  PrefetchedFile& operator=(const PrefetchedFile&) = delete;
  ~PrefetchedFile() override {
    if (is_fetched()) workers_->drop(order_);
  }

  [[nodiscard]] std::uint64_t size() const override { return order_->source->size(); }
  [[nodiscard]] bool ready() const override { return !is_fetched() || workers_->ready(*order_); }
  [[nodiscard]] Duration waited() const override { return Duration(waited_.load()); }

  void wait(const std::stop_token& stop) const override {
    if (is_fetched()) wait_for(nullptr, stop);
  }

  void read(std::uint64_t offset, std::span<std::uint8_t> into) const override {
    if (!is_fetched() || offset > size() || into.size() > size() - offset) return order_->source->read(offset, into);
    const std::vector<Subrange>& parts = order_->parts;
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
        std::copy_n(order_->memory + part->place + (offset - part->range.offset), count, into.data());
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
    const bool held = workers_->wait(order_, part, stop, waited);
    if (waited > Duration::zero()) count(waited, 0);
    return held;
  }

  void read_through(std::uint64_t offset, std::span<std::uint8_t> into) const {
    const Instant start = Clock::now();
    order_->source->read(offset, into);
    count(Clock::now() - start, into.size());
  }

  void count(Duration waited, std::uint64_t read_through_bytes) const {
    waited_ += waited.count();
    workers_->count(waited, read_through_bytes);
  }

  std::shared_ptr<FetchWorkers> workers_;
  SharedOrder order_;
  mutable std::atomic<Duration::rep> waited_ = 0;
};

}  // namespace

class Prefetcher::Queue {
 public:
  explicit Queue(const PrefetchOptions& options) : options_(options) {}

  [[nodiscard]] const PrefetchOptions& options() const { return options_; }

  std::shared_ptr<FetchWorkers> workers() {
    const ForkSafeLock lock(mutex_);
    if (!workers_ || workers_->is_inherited()) workers_ = {new FetchWorkers(options_), delete_unless_inherited};
    return workers_;
  }

 private:
  PrefetchOptions options_;
  std::mutex mutex_;
  std::shared_ptr<FetchWorkers> workers_;
};

Prefetcher::Prefetcher(const PrefetchOptions& options) : queue_(std::make_shared<Queue>(options)) {
  if (options.subranges < 1) throw bad_input("{} sub-ranges were asked for; give 1 or more", options.subranges);
  if (options.connections < 1 || options.connections > kMaxPrefetchConnections) {
    throw bad_input("{} connections were asked for; give 1 to {}", options.connections, kMaxPrefetchConnections);
  }
}

Prefetcher::~Prefetcher() = default;

std::shared_ptr<const Prefetched> Prefetcher::fetch(SharedSource source, std::vector<ByteRange> ranges) const {
  const auto order = std::make_shared<FetchOrder>();
  order->source = std::move(source);
  const auto* file = dynamic_cast<const StoredFile*>(order->source.get());
  if (file != nullptr && file->is_at_hand()) return std::make_shared<PrefetchedFile>(nullptr, order);

  for (const ByteRange& range : joined_ranges(std::move(ranges), order->source->size())) {
    add_subranges(*order, range, queue_->options());
  }
  const std::shared_ptr<FetchWorkers> workers = queue_->workers();
  auto prefetched = std::make_shared<PrefetchedFile>(workers, order);
  workers->add(order);
  return prefetched;
}

PrefetchStats Prefetcher::stats() const { return queue_->workers()->stats(); }

}  // namespace ommat
